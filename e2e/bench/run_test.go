//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// directPort is where a program that is started directly serves.
const directPort = 81

// untilAnswer returns the time from since to h's first answer on the VIP. It
// asks far more often than whenServing, as it times a few milliseconds.
func untilAnswer(l *lab.Lab, port int, h *lab.Host, since time.Time) time.Duration {
	for l.Probe(port, time.Millisecond) != h.Name {
		l.Must(lab.Equal(time.Since(since) < l.Patience, true))
		// The pause grows so that the probes leave a slow start its CPU. Go's own
		// sleep would last at least a millisecond.
		pause := unix.NsecToTimespec((100*time.Microsecond + time.Since(since)/32).Nanoseconds())
		_ = unix.Nanosleep(&pause, nil)
	}
	return time.Since(since)
}

// takeoverTimer returns a function that makes a move, and returns the time from
// the VIP's arrival to the first answer.
func takeoverTimer(l *lab.Lab, move func(from, to *lab.Host)) func(from, to *lab.Host) time.Duration {
	arrivals := make(chan lab.AddressEvent, 1024)
	l.OnAddress(func(e lab.AddressEvent) {
		if e.Added && e.IP == lab.VIP {
			arrivals <- e
		}
	})
	return func(from, to *lab.Host) time.Duration {
		moved := make(chan struct{})
		go func() { defer close(moved); move(from, to) }()
		defer func() { <-moved }()
		for giveUp := time.After(l.Patience); ; {
			select {
			case e := <-arrivals:
				if e.Host == to {
					return untilAnswer(l, ingressPort, to, e.At)
				}
			case <-giveUp:
				l.Must(fmt.Errorf("the VIP did not come to %s", to))
			}
		}
	}
}

// directStart starts a program on the VIP's holder, with nothing between this
// process and it, and returns the time to its first answer.
func directStart(l *lab.Lab, p program, h *lab.Host) time.Duration {
	args := p.prepare(h, directPort)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = h.Path("/opt")
	there, err := h.Namespace()
	l.Must(err)
	defer there.Close()
	var began time.Time
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends in the host's network
		if err := netns.Set(there); err != nil {
			started <- err
			return
		}
		time.Sleep(100 * time.Millisecond) // a takeover also finds the machine at rest
		began = time.Now()
		started <- cmd.Start()
	}()
	l.Must(<-started)
	elapsed := untilAnswer(l, directPort, h, began)
	l.Must(cmd.Process.Signal(syscall.SIGTERM))
	_ = cmd.Wait() // it tells of that signal
	return elapsed
}

// runJob returns the example for run, changed to serve with httpd if that is asked for.
func runJob(l *lab.Lab, p program, driver string) *nomad.Job {
	job := l.Example("run", "driver="+driver)
	job.TaskGroups[0].Update.MaxParallel = new(0)
	if task := job.TaskGroups[0].Tasks[1]; p.name == httpd.name {
		task.Config["args"] = strings.Fields("run web -- /bin/busybox httpd -f -p 80 -h ${NOMAD_TASK_DIR}")
		task.Templates = []*nomad.Template{{DestPath: new("local/index.html"), EmbeddedTmpl: new(`{{ env "node.unique.name" }}`)}}
	}
	return job
}

// awaitWaiting waits until the job's copy on n2 is ready, and that on n1 serves.
func awaitWaiting(l *lab.Lab, job string, port int) {
	l.AwaitRunning(job, l.Clients...)
	l.AwaitServing(port, l.N1)
	l.Await("the copy on n2 to wait", func() error {
		return lab.Contains(l.N2.Try("nomad alloc logs -stderr -task haproxy "+newestAllocation(l, job, l.N2)).Stdout, "absent: waiting")
	})
}

func newestAllocation(l *lab.Lab, job string, h *lab.Host) (id string) {
	allocations, err := l.Allocations(job)
	l.Must(err)
	for _, a := range allocations {
		if a.NodeName == h.Name {
			id = a.ID
		}
	}
	return id
}

func TestRunTakeover(t *testing.T) {
	programs := []program{httpd, haproxy}
	var table []string
	tabulate := func(p program, how string, times samples, direct string) {
		table = append(table, fmt.Sprintf("| %s | %s | %d | %.1f | %.1f | %.1f | %s |",
			p.name, how, len(times), millis(times.median()), millis(times.percentile(99)), millis(times[0]), direct))
	}

	byPacemaker := map[string]samples{}
	for _, p := range programs {
		if !t.Run("Pacemaker "+p.name, func(t *testing.T) {
			cluster := startPacemaker(t, p)
			takeOver := takeoverTimer(cluster.Lab, cluster.move)
			alternate(cluster.Lab, failovers, func(from, to *lab.Host) {
				byPacemaker[p.name] = append(byPacemaker[p.name], takeOver(from, to))
				cluster.awaitIdle()
			})
			tabulate(p, "Pacemaker with IPaddr2", byPacemaker[p.name], "")
			row("Pacemaker and Corosync on one node", fmt.Sprintf("%.0f MiB RSS", cluster.memory()))
		}) {
			t.FailNow()
		}
	}

	l := lab.Start(t, lab.Config{Steering: true, Keepalived: lab.RecommendedConf(t)})
	l.N2.SetFault("web", true)
	takeOver := takeoverTimer(l, byKeepalived)
	measure := func(p program, driver, how string) (times, direct samples) {
		l.Submit(runJob(l, p, driver))
		awaitWaiting(l, "ingress", ingressPort)
		alternate(l, failovers, func(from, to *lab.Host) {
			times, direct = append(times, takeOver(from, to)), append(direct, directStart(l, p, to))
		})
		tabulate(p, "`run`, `"+driver+"`"+how, times, fmt.Sprintf("%.1f", millis(direct.median())))
		return times, direct
	}
	for _, p := range programs {
		for _, driver := range []string{"raw_exec", "exec"} {
			times, direct := measure(p, driver, "")
			what := p.name + ", " + driver
			target(t, what+": over a direct start", millis(times.median()-direct.median()), 3, " ms")
			if p.name == httpd.name {
				target(t, what+": share of Pacemaker's time", millis(times.median())/millis(byPacemaker[p.name].median()), 0.2, "")
			}
		}
	}
	// The watchers play no part in a takeover. But a move sets them, Nomad and Consul
	// to work, and the lab's hosts share their cores. This row shows what that costs.
	l.N1.Sh("nomad job stop nomad-vip")
	l.AwaitRunning("nomad-vip")
	measure(httpd, "exec", ", with no watcher")

	fmt.Printf("\nFrom the VIP's arrival to the first answer, in milliseconds:\n\n"+
		"| Program | Started by | Moves | p50 | p99 | The first | Started directly, p50 |\n|---|---|--:|--:|--:|--:|--:|\n%s\n\n", strings.Join(table, "\n"))
}

func TestRunWaiting(t *testing.T) {
	// The window holds one of the full reads that come without an event.
	const window = 30 * time.Second
	l := lab.Start(t, lab.Config{NoConsul: true})
	l.Submit(l.Example("run"))
	alone := l.Example("run", "driver=raw_exec", "steer=false")
	group := alone.TaskGroups[0]
	alone.ID, group.Tasks, group.Networks[0].ReservedPorts[0].Value = new("alone"), group.Tasks[1:], directPort
	group.Tasks[0].Config["command"] = lab.Binary
	l.Submit(alone)
	awaitWaiting(l, "ingress", ingressPort)
	awaitWaiting(l, "alone", directPort)
	// A copy that has served is larger than a new one.
	alternate(l, 10, func(_, to *lab.Host) {
		l.MoveVIP(to)
		l.AwaitServing(ingressPort, to)
		l.AwaitServing(directPort, to)
	})
	l.Await("HAProxy to end on n2", func() error { return lab.Equal(cmp.Or(l.N2.Listens(ingressPort), l.N2.Listens(directPort)), false) })

	ways := []string{"with a `share` task", "reading keepalived.conf"}
	pids := []int{l.N2.PID(`^/alloc/vip/nomad-vip run `), l.N2.PID(`^` + lab.Binary + ` run `)}
	before := []time.Duration{cpuTime(l, pids[0]), cpuTime(l, pids[1])}
	time.Sleep(window)
	table := "\n| A waiting `run` | Anonymous memory | Of a core |\n|---|--:|--:|\n"
	for i, way := range ways {
		memory, cpu := mebibytes(l, pids[i], "RssAnon"), 100*(cpuTime(l, pids[i])-before[i]).Seconds()/window.Seconds()
		table += fmt.Sprintf("| %s | %.1f MiB | %.3f%% |\n", way, memory, cpu)
		target(t, "memory, "+way, memory, 6, " MiB")
		target(t, "CPU, "+way, cpu, 0.05, "%")
	}
	fmt.Println(table)
}
