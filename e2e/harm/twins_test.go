//go:build e2e

package harm

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// An app is a small web server under `run`, which answers with its host's name.
type app struct {
	*lab.Lab
	name, vip, ip string
	port          int
	steer         bool
}

// A pair is an app that steers the VIP web, and then its twin without -steer on another VIP.
type pair [2]*app

func (p pair) each(do func(*app)) {
	for _, a := range p {
		do(a)
	}
}

// file returns the path of one of the app's files on a host. Its program adds a line to
// "starts" each time, and exits at once while "broken" exists. It serves what is in "www".
func (a *app) file(name string) string { return "/tmp/" + a.name + "." + name }

func (a *app) server() string {
	return fmt.Sprintf("/bin/busybox httpd -f -p %d -h %s", a.port, a.file("www"))
}

// A change makes an app's job differ from the usual one.
type change func(*app, *nomad.TaskGroup)

// job returns a new version of the shipped example, with the app in HAProxy's place.
func (a *app) job(changes ...change) *nomad.Job {
	job := a.Example("run", "driver=raw_exec", fmt.Sprint("candidates=", len(a.Clients)))
	job.ID, job.Name = &a.name, &a.name
	group := job.TaskGroups[0]
	task := group.Tasks[1]
	group.Networks, group.Services, task.Templates = nil, nil, nil
	task.Name, task.Env = "app", map[string]string{"VERSION": time.Now().String(), "SERVER": a.server()}
	task.Config["args"] = []string{"run", fmt.Sprint("-steer=", a.steer), a.vip, "--", "/bin/sh", "-c",
		fmt.Sprintf(`echo >> %s && test ! -e %s && exec $SERVER`, a.file("starts"), a.file("broken"))}
	for _, c := range changes {
		c(a, group)
	}
	return job
}

func addRunFlags(group *nomad.TaskGroup, flags ...string) {
	config := group.Tasks[1].Config
	config["args"] = slices.Insert(config["args"].([]string), 1, flags...)
}

func withCheck(a *app, group *nomad.TaskGroup) {
	addRunFlags(group, "-check", fmt.Sprintf("/bin/busybox wget -q -O /dev/null http://127.0.0.1:%d/", a.port))
}

// withServer puts a command in the web server's place.
func withServer(command string) change {
	return func(_ *app, group *nomad.TaskGroup) { group.Tasks[1].Env["SERVER"] = command }
}

func oneCopy(_ *app, group *nomad.TaskGroup) { group.Count = new(1) }

func onN1(_ *app, group *nomad.TaskGroup) {
	group.Constrain(nomad.NewConstraint("${node.unique.name}", "=", "n1"))
}

// setPage gives the app on a host its page, or leaves it to answer 404.
func (a *app) setPage(h *lab.Host, there bool) {
	if page := a.file("www/index.html"); there {
		h.Write(page, h.Name)
	} else {
		a.Must(os.Remove(h.Path(page)))
	}
}

// starts counts how often the program has started, on all hosts together.
func (a *app) starts() (n int) {
	for _, h := range a.Clients {
		lines, _ := os.ReadFile(h.Path(a.file("starts"))) // missing until the first
		n += len(lines)
	}
	return n
}

func (a *app) awaitStarts(n int) {
	a.Await(fmt.Sprintf("%s to have started %d times", a.name, n), func() error { return lab.Equal(min(a.starts(), n), n) })
}

func (a *app) holder() (holder *lab.Host) {
	a.Await("one holder of "+a.vip, func() error {
		holders := slices.DeleteFunc(slices.Clone(a.Clients), func(h *lab.Host) bool { return !h.Has(a.ip) })
		if len(holders) == 1 {
			holder = holders[0]
		}
		return lab.Equal(len(holders), 1)
	})
	return holder
}

// crash kills the program on the holder.
func (a *app) crash() { a.holder().End(lab.Program("^"+a.server()), syscall.SIGKILL) }

// breakOn crashes the program, and keeps it from starting on these hosts.
func (a *app) breakOn(hosts ...*lab.Host) {
	for _, h := range hosts {
		h.Write(a.file("broken"), "")
	}
	a.crash()
}

// answers returns an error unless one of these hosts answers on the VIP.
func (a *app) answers(hosts ...*lab.Host) error {
	name, err := a.Answer(a.ip, a.port)
	if err == nil && !slices.ContainsFunc(hosts, func(h *lab.Host) bool { return h.Name == name }) {
		return fmt.Errorf("the answer is %q", name)
	}
	return err
}

func (a *app) awaitAnswer(hosts ...*lab.Host) {
	a.Await(fmt.Sprintf("%s to answer from one of %v", a.name, hosts), func() error { return a.answers(hosts...) })
}

// twins is a lab in which each job runs beside its twin, so that both bear the same load.
type twins struct {
	*lab.Steered
	preempt bool
	t       *testing.T
	// apps is what the clients call. others is a second job on the same VIPs.
	apps, others pair
}

// startTwins takes more lines for keepalived's track_file blocks.
func startTwins(t *testing.T, hosts int, preempt bool, trackFile string) *twins {
	conf := lab.SteeredInstance("web", 51, lab.VIP+"/24", preempt) + lab.SteeredInstance("twin", 52, lab.OtherVIP+"/24", preempt)
	conf = strings.ReplaceAll(conf, "weight 150", "weight 150\n"+trackFile)
	w := &twins{Steered: lab.StartSteered(t, lab.Config{Clients: hosts, Keepalived: conf}), preempt: preempt, t: t}
	newPair := func(name string, port int) pair {
		return pair{{w.Lab, name, "web", lab.VIP, port, true}, {w.Lab, name + "-twin", "twin", lab.OtherVIP, port + 1, false}}
	}
	w.apps, w.others = newPair("app", 8090), newPair("other", 8092)
	t.Cleanup(func() {
		if t.Failed() {
			w.explain()
		}
	})
	return w
}

// explain prints what the plugin, keepalived and `run` logged about web, in the order of time on each host.
func (w *twins) explain() {
	for _, h := range w.Clients {
		plugin := slices.DeleteFunc(strings.Split(h.Log("nomad"), "\n"), func(line string) bool { return !strings.Contains(line, "nomad-vip:") })
		w.t.Logf("--- the plugin on %s:\n%s\n--- run on %[1]s:\n%[3]s", h, strings.Join(plugin, "\n"),
			h.Try("cd /opt/nomad/data/alloc && tail -n 30 $(ls -tr */alloc/logs/app.stderr.0 | xargs grep -L twin) /dev/null").Stdout)
	}
	w.t.Log(w.N1.Try("nomad-vip status").Stdout)
}

// install deploys the first version of a pair, and returns once it serves on n1.
func (w *twins) install(p pair, changes ...change) {
	var versions [2]uint64
	for i, a := range p {
		for _, h := range w.Clients {
			a.setPage(h, true)
		}
		versions[i] = w.Deploy(a.job(changes...))
	}
	for i, a := range p {
		w.Must(lab.Equal(w.AwaitDeployment(a.name, versions[i]), "successful"))
		if !w.N1.Has(a.ip) { // it went to the first host that was ready
			w.Move(a.vip, a.ip, w.N1)
		}
		a.awaitAnswer(w.N1)
	}
}

// update deploys a new version of the apps. It returns the steered one's number, and how its deployment ended.
func (w *twins) update(changes ...change) (version uint64, status string) {
	a, twin := w.apps[0], w.apps[1]
	job, twinJob := a.job(changes...), twin.job(changes...)
	version, twinVersion := w.Deploy(job), w.Deploy(twinJob)
	status = w.AwaitDeployment(a.name, version)
	w.AwaitDeployment(twin.name, twinVersion)
	return version, status
}

// awaitFit waits until every host could take web, and none asks for it.
func (w *twins) awaitFit() {
	for _, h := range w.Clients {
		h.AwaitTrackValue("web", "1")
		h.AwaitSteering("web", vip.SteeringFit)
	}
	if w.preempt {
		w.AwaitHolder(w.N1)
	}
}

// compare has a client call each of the apps from before event until the steered one answers after it.
// It fails if that one's outage is more than a second longer than its twin's.
func (w *twins) compare(what string, event func()) {
	const every, allowance = 100 * time.Millisecond, time.Second
	a, twin := w.apps[0], w.apps[1]
	caller, twinCaller := w.StartCaller(a.ip, a.port, every), w.StartCaller(twin.ip, twin.port, every)
	w.Note("begin: " + what)
	event()
	a.awaitAnswer(w.Clients...)
	outage := caller.Stop()
	// The twin's outage may never end, so it is watched only for as long as that can change the result.
	w.Await("the twin to answer, or to have been down for as long", func() error {
		if twinCaller.Outage() >= outage {
			return nil
		}
		return twin.answers(w.Clients...)
	})
	twinOutage := twinCaller.Stop()
	w.t.Logf("%s: an outage of %s, and at least %s for the twin", what, outage, twinOutage)
	if outage > twinOutage+allowance {
		w.t.Fatal("steering made it worse")
	}
}

// mustMoveAtMost fails if web moves more often than this during event.
func (w *twins) mustMoveAtMost(most int32, event func()) {
	before := w.Arrivals.Load()
	event()
	if moves := w.Arrivals.Load() - before; moves > most {
		w.t.Fatalf("the VIP moved %d times, want at most %d", moves, most)
	}
}

// backup returns a host that does not hold web.
func (w *twins) backup() *lab.Host {
	return w.Clients[(slices.Index(w.Clients, w.Holder())+1)%len(w.Clients)]
}

// awaitProblem waits until `status` names a problem, or no longer does.
func (w *twins) awaitProblem(code string, want bool) {
	w.Await(fmt.Sprintf("status to name %s: %t", code, want), func() error {
		r := w.N1.Try("nomad-vip status -json")
		if strings.Contains(r.Stdout, `"`+code+`"`) != want || want && r.Code != 2 {
			return fmt.Errorf("it exited with %d: %s", r.Code, r.Stdout)
		}
		return cmp.Or(lab.Contains(r.Stdout, `"web"`), lab.Equal(r.Stderr, ""))
	})
}
