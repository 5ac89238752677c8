//go:build bench

package bench

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// whenServersKnow blocks until the servers see the VIP named web on to alone.
func whenServersKnow(l *lab.Lab, to *lab.Host) time.Time {
	options := &nomad.QueryOptions{WaitTime: 5 * time.Second}
	for began := time.Now(); ; {
		nodes, meta, err := l.Nomad.Nodes().List(options)
		l.Must(err)
		var holders string
		for _, n := range nodes {
			if n.Drivers["vip"].Attributes["vip.web.held"] == "true" {
				holders += n.Name
			}
		}
		if holders == to.Name {
			return time.Now()
		}
		l.Must(lab.Equal(time.Since(began) < l.Patience, true))
		options.WaitIndex = meta.LastIndex
	}
}

// whenServing blocks until to answers on the VIP. It returns when that was, and
// when another host last did.
func whenServing(l *lab.Lab, port int, to *lab.Host) (first, lastOther time.Time) {
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		switch l.Probe(port, 3*time.Millisecond) {
		case to.Name:
			return time.Now(), lastOther
		case "":
		default:
			lastOther = time.Now()
		}
		l.Must(lab.Equal(time.Since(began) < l.Patience, true))
	}
}

// whenStopped returns when the servers last took a request to stop an allocation of the job.
func whenStopped(l *lab.Lab, job string) time.Time {
	evaluations, _, err := l.Nomad.Jobs().Evaluations(job, nil) // the newest comes first
	l.Must(err)
	i := slices.IndexFunc(evaluations, func(e *nomad.Evaluation) bool { return e.TriggeredBy == "alloc-stop" })
	l.Must(lab.Equal(i >= 0, true))
	return time.Unix(0, evaluations[i].CreateTime)
}

// The target is on the watcher's part. The rest is Nomad's start of the task,
// which varies twofold between runs whatever the watcher does.
func TestFollow(t *testing.T) {
	const moves = 11
	l := lab.Start(t, lab.Config{NoConsul: true})
	// The baseline is what a notify script can do: set meta that a job is constrained by.
	setMeta := func(from, to *lab.Host) {
		from.Sh("nomad node meta apply holder=false")
		to.Sh("nomad node meta apply holder=true")
	}
	setMeta(l.N2, l.N1)
	l.Submit(l.Parse(strings.Replace(l.File("examples/jobs/follow-meta.nomad.hcl"), "${meta.vip.held}", "${meta.holder}", 1)))
	l.Run("follow")
	l.AwaitRunning("web-meta", l.N1)
	l.AwaitServing(8080, l.N1)

	arrived := watchArrivals(l)
	var untilStop, afterServers, afterArrival samples
	alternate(l, moves, func(from, to *lab.Host) {
		began := time.Now()
		setMeta(from, to)
		l.MoveVIP(to)
		known := whenServersKnow(l, to)
		serving, _ := whenServing(l, 8080, to)
		stopped := whenStopped(l, "web")
		l.Must(lab.Equal(stopped.After(began), true))
		untilStop = append(untilStop, stopped.Sub(known))
		afterServers = append(afterServers, serving.Sub(known))
		afterArrival = append(afterArrival, serving.Sub(arrived.of(l, to, lab.VIP)))
	})
	scripted, err := l.Allocations("web-meta")
	l.Must(err)
	row("followed job: VIP arrival to first answer", afterArrival.String())
	row("followed job: servers see both attributes to first answer", afterServers.String())
	row("followed job: servers see both attributes to the stop", untilStop.String())
	row("job constrained by meta that a script sets", fmt.Sprintf("followed %d of %d moves", len(scripted)-1, moves))
	target(t, "median until the watcher's stop", millis(untilStop.median()), 50, " ms")
}

func TestIdle(t *testing.T) {
	const window = time.Minute
	l := lab.Start(t, lab.Config{})
	l.Run("follow", "standby")
	alternate(l, 2, func(_, to *lab.Host) {
		l.MoveVIP(to)
		l.AwaitServing(8080, to)
	})
	time.Sleep(30 * time.Second) // the blocking queries lengthen

	type process struct {
		name string
		ours bool
		pid  int
		cpu  time.Duration
	}
	var processes []process
	add := func(name string, ours bool, pid int) {
		processes = append(processes, process{name, ours, pid, cpuTime(l, pid)})
	}
	for i, role := range []string{"holder", "backup"} {
		add("plugin on the "+role, true, l.Clients[i].PID(lab.Plugin))
		add("watcher on the "+role, true, l.Clients[i].PID(lab.Watcher))
	}
	add("Nomad client", false, l.N1.PID(lab.NomadAgent))
	add("Consul client", false, l.N1.PID(lab.ConsulAgent))
	time.Sleep(window)

	var mostMemory, mostCPU float64
	for _, p := range processes {
		memory, cpu := mebibytes(l, p.pid, "VmRSS"), 100*(cpuTime(l, p.pid)-p.cpu).Seconds()/window.Seconds()
		row("idle: "+p.name, fmt.Sprintf("%5.1f MiB RSS  %.3f%% of a core", memory, cpu))
		if p.ours {
			mostMemory, mostCPU = max(mostMemory, memory), max(mostCPU, cpu)
		}
	}
	target(t, "memory", mostMemory, 25, " MiB")
	target(t, "CPU", mostCPU, 0.1, "%")
}
