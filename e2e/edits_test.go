//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// editor changes keepalived.conf on every host while jobs depend on the VIP.
type editor struct {
	*lab.Lab
	saves int
	// length is the prefix length that save writes.
	length int
	// name and address are those that keepalived runs.
	name, address string
}

// Each of these tasks sleeps for a time of its own, by which its process is found.
const (
	gatedTask   lab.Program = `^/bin/busybox sleep 7001$`
	runTask     lab.Program = `^/bin/busybox sleep 7002$`
	guardedTask lab.Program = `^/bin/busybox sleep 7003$`
)

func startEditor(t *testing.T) *editor {
	e := &editor{Lab: start(t, lab.Config{Keepalived: lab.Instance("web", 51, lab.VIP+"/24")}), name: "web", address: lab.VIP, length: 24}
	const everywhere = "count = 2\nconstraint { distinct_hosts = true }\nupdate { max_parallel = 0 }\n"
	submit := func(name, group string, args ...string) {
		job := e.Idler(name, "", group, "")
		tasks := job.TaskGroups[0].Tasks
		tasks[len(tasks)-1].Config = map[string]any{"command": args[0], "args": args[1:]}
		e.Submit(job)
	}
	submit("gated", everywhere+vipTask(`wait_for = "web"`, false), "/bin/busybox", "sleep", "7001")
	submit("run", everywhere+shareTask, lab.Binary, "run", "web", "--", "/bin/busybox", "sleep", "7002")
	submit("guarded", lab.Constraint("${node.unique.name}", "=", "n1")+vipTask(`exit_without = "web"`, true), "/bin/busybox", "sleep", "7003")
	e.AwaitRunning("gated", e.Clients...)
	e.AwaitRunning("run", e.Clients...)
	e.N1.PID(guardedTask)
	e.awaitOnly(e.N1)
	return e
}

// save writes the file on every host. The line that is skipped shows when the plugin has read it.
func (e *editor) save(name, address string, more ...string) {
	e.saves++
	skipped := fmt.Sprint("192.0.2.", 300+e.saves)
	conf := strings.ReplaceAll(lab.Instance(name, 51, fmt.Sprint(address, "/", e.length, "\n", skipped)), "/run/"+name+".maintenance", "/run/web.maintenance")
	for _, h := range e.Clients {
		h.Write(lab.KeepalivedConf, conf+strings.Join(more, ""))
	}
}

func (e *editor) awaitRead() {
	for _, h := range e.Clients {
		e.Await("the plugin to read the file", func() error { return lab.Contains(h.Log("nomad"), fmt.Sprint("192.0.2.", 300+e.saves)) })
	}
}

// reload returns when every watcher has the VIP as it now is.
func (e *editor) reload(name, address string) {
	e.name, e.address = name, address
	for _, h := range e.Clients {
		h.ReloadKeepalived()
	}
	for _, h := range e.Clients {
		e.Await("the new VIP on "+h.Name, func() error {
			_, body, err := h.Get(lab.WatcherURL + "/v1/vip/" + name)
			return cmp.Or(err, lab.Contains(body, `"name":"`+name+`"`, `"addresses":["`+address+`"]`))
		})
	}
}

// awaitOnly waits until the key names the holder, and the tasks run there and nowhere else.
func (e *editor) awaitOnly(holder *lab.Host) {
	e.AwaitKey(e.name, holder)
	for _, h := range e.Clients {
		for _, task := range []lab.Program{gatedTask, runTask} {
			e.Await(fmt.Sprintf("%s only on %s", task, holder), func() error { return lab.Equal(len(h.PIDs(task)) == 1, h == holder) })
		}
	}
}

func (e *editor) failOver(to *lab.Host) {
	e.Move("web", e.address, to)
	e.awaitOnly(to)
}

// undisturbed fails if change restarts or stops a task on the holder, or touches the key of a name that stays.
func (e *editor) undisturbed(holder *lab.Host, change func()) {
	pids := func() string {
		return fmt.Sprint(slices.Concat(holder.PIDs(gatedTask), holder.PIDs(runTask), holder.PIDs(guardedTask)))
	}
	before, name, history := pids(), e.name, e.KeyHistory(e.name)
	acted, err := holder.Metric("nomad_vip_moves_total")
	e.Must(err)
	change()
	holder.AwaitAttribute("vip."+e.name+".address", e.address)
	e.awaitOnly(holder)
	e.Must(lab.Equal(pids(), before))
	holder.MustHaveActed(int(acted))
	if seen := history(); name == e.name {
		e.Must(lab.Equal(seen, holder.Name))
	}
}

func TestCoreAChangedAddressDisturbsNothing(t *testing.T) {
	e := startEditor(t)
	e.undisturbed(e.N1, func() {
		e.save("web", "192.0.2.101")
		e.reload("web", "192.0.2.101")
	})
	e.undisturbed(e.N1, func() {
		e.save("web", "192.0.2.102")
		e.awaitRead()
		e.reload("web", "192.0.2.102")
	})

	// Only the prefix length changes. A check, which reads the file, passes while the edit is pending.
	e.undisturbed(e.N1, func() {
		e.length = 25
		e.save("web", "192.0.2.102")
		e.awaitRead()
		e.N1.Sh("nomad-vip check web")
		e.reload("web", "192.0.2.102")
		e.Await("the plugin to load the length", func() error { return lab.Contains(e.N1.Sh("cat /run/nomad-vip/driver-*.json"), "192.0.2.102/25") })
	})

	// A backup's own address, saved by mistake, never counts.
	e.length = 24
	e.save("web", e.N2.IP)
	e.awaitRead()
	awaitHeld(e.Lab, e.N2, "web", "absent")

	e.save("web", "192.0.2.103")
	e.awaitRead()
	e.failOver(e.N2)
	e.undisturbed(e.N2, func() { e.reload("web", "192.0.2.103") })
	e.failOver(e.N1)
}

func TestARenamedInstanceDisturbsNothing(t *testing.T) {
	e := startEditor(t)
	e.undisturbed(e.N1, func() {
		e.save("front", lab.VIP)
		e.reload("front", lab.VIP)
	})
	e.AwaitKey("web", nil)

	e.undisturbed(e.N1, func() {
		e.save("edge", lab.VIP)
		e.awaitRead()
		e.N1.End(lab.Plugin, syscall.SIGKILL) // its successor too knows what keepalived runs
		e.N1.PID(lab.Plugin)
		lab.AwaitCaughtUp(e.N1)
	})
	e.failOver(e.N2)
	e.Await("the guard to end its task", func() error { return lab.Equal(len(e.N1.PIDs(guardedTask)), 0) })
	e.undisturbed(e.N2, func() { e.reload("edge", lab.VIP) })
	e.failOver(e.N1)
}

func TestCoreVIPsComeAndGoWithKeepalivedsConfig(t *testing.T) {
	e := startEditor(t)
	const address = "192.0.2.101"
	db := lab.Instance("db", 52, address+"/24")
	pids := func() [3]int { return [3]int{e.N1.PID(lab.NomadAgent), e.N1.PID(lab.Plugin), e.N1.PID(lab.Watcher)} }
	before := pids()

	e.undisturbed(e.N1, func() {
		e.save("web", lab.VIP, db)
		e.reload("web", lab.VIP)
		e.Move("db", address, e.N1)
		e.AwaitKey("db", e.N1)
		e.Submit(e.Idler("on-db", lab.Constraint("${attr.vip.db.held}", "=", "true"), `meta { vip_follow = "strict" }`, ""))
		e.AwaitRunning("on-db", e.N1)

		// Neither a mistake nor a removal counts before the reload, on a backup either.
		e.save("web", lab.VIP, "vrrp_instance half {\nauthentication { auth_pass secret }\n")
		e.N1.AwaitNode("reporting the broken file", func(n *nomad.Node) error {
			return cmp.Or(lab.Contains(n.Drivers["vip"].HealthDescription, "holds web, db", "keepalived.conf:"),
				lab.Equal(n.Attributes["unique.vip.list"], "last_good"), lab.Equal(n.Drivers["vip"].Healthy, true))
		})
		e.save("web", lab.VIP)
		e.awaitRead()
	})
	e.Move("db", address, e.N2)
	e.AwaitKey("db", e.N2)
	e.AwaitRunning("on-db", e.N2)

	// A job that still uses the name stays as it is.
	e.undisturbed(e.N1, func() {
		e.reload("web", lab.VIP)
		e.AwaitKey("db", nil)
		e.AwaitClaims("db")
		e.N2.AwaitAttribute("vip.db.held", "")
		e.N2.AwaitReason("on-db", "vip_unwatched")
	})
	e.Must(cmp.Or(e.Placed("on-db", e.N2), lab.Equal(pids(), before)))
	transitions, err := e.N1.Metric("nomad_vip_transitions_total", `vip="web"`)
	e.Must(cmp.Or(err, lab.Equal(transitions, 0))) // the reloads raised no false alarm
}

func TestNewSocketsAreNoReload(t *testing.T) {
	l := start(t, lab.Config{NoNomad: true, NoConsul: true, NoKeepalived: true})
	const makeLink = "ip link add v0 up type veth peer name v1 && ip link set v1 up && ip addr add 198.51.100.1/24 dev v0"
	h := l.N1
	h.Sh(makeLink)
	h.Write("/etc/keepalived/addresses", "198.51.100.100\n")
	watchKeepalived(l, fastInstance("web", "v0", 51, "include addresses"))
	awaitHeld(l, h, "web", "held")

	// Each edit has a line that is skipped, whose warning shows that the watcher has polled.
	edits := 0
	edit := func(address string) {
		edits++
		skipped := fmt.Sprint("198.51.100.", 300+edits)
		h.Write("/etc/keepalived/addresses", address+"\n"+skipped+"\n")
		l.Await("the edit to be read", func() error { return lab.Contains(h.Log("watch"), skipped) })
	}
	awaitWatched := func(address string) {
		l.Await(address+" to be held", func() error {
			_, body, err := h.Get(lab.WatcherURL + "/v1/vip/web")
			return cmp.Or(err, lab.Contains(body, `"addresses":["`+address+`"]`, `"held":true`))
		})
	}
	edit("198.51.100.101")
	for _, command := range []string{"kill -KILL $(cat /run/vrrp.pid)", "ip link del v0", makeLink} {
		masters := func() int { return strings.Count(h.Log("keepalived"), "Entering MASTER") }
		before := masters()
		if h.Sh(command); command == "ip link del v0" {
			edit("198.51.100.101")
			continue
		}
		l.Await("keepalived to take the VIP again", func() error { return lab.Equal(masters() > before, true) })
		edit("198.51.100.101")
		awaitWatched("198.51.100.100")
	}

	// The watcher misses a reload, and finds a second edit in the file.
	h.Signal(lab.Watcher, syscall.SIGSTOP)
	h.ReloadKeepalived()
	l.Await("the new address", func() error { return lab.Contains(h.Sh("ip addr"), "198.51.100.101/") })
	h.Write("/etc/keepalived/addresses", "198.51.100.102\n")
	h.Signal(lab.Watcher, syscall.SIGCONT)
	awaitWatched("198.51.100.101")
}
