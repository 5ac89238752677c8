//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"os/exec"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

const (
	failovers   = 50
	ingressPort = 80
)

// takeovers times planned moves as a client sees them. After each it calls settle.
func takeovers(l *lab.Lab, name string, start func(from, to *lab.Host), settle func(from, to *lab.Host, arrived time.Time)) samples {
	arrivals := watchArrivals(l)
	var serving, outage samples
	alternate(l, failovers, func(from, to *lab.Host) {
		_, _ = whenServing(l, ingressPort, from)
		before := time.Now()
		started := make(chan struct{})
		go func() { defer close(started); start(from, to) }()
		first, last := whenServing(l, ingressPort, to)
		<-started
		arrived := arrivals.of(l, to, lab.VIP)
		serving, outage = append(serving, first.Sub(arrived)), append(outage, first.Sub(cmp.Or(last, before)))
		settle(from, to, arrived)
	})
	row(name+": VIP arrival to first answer", fmt.Sprintf("%s  first%s", serving, ms(serving[0])))
	row(name+": a client's whole outage", outage.String())
	return serving
}

func byKeepalived(from, to *lab.Host) { failOver("web", from, to) }

func lastEvent(task *nomad.TaskState, kind string) (at time.Time) {
	for _, e := range task.Events {
		if e.Type == kind {
			at = time.Unix(0, e.Time)
		}
	}
	return at
}

func TestStandby(t *testing.T) {
	for _, driver := range []string{"raw_exec", "exec"} {
		t.Run(driver, func(t *testing.T) { standby(t, driver) })
	}
}

func standby(t *testing.T, driver string) {
	l := lab.Start(t, lab.Config{})
	l.Submit(l.Example("standby", "driver="+driver))
	l.N2.AwaitTask("ingress", "gate", "running")

	var gate, toStart samples
	serving := takeovers(l, "standby, "+driver, byKeepalived, func(from, to *lab.Host, arrived time.Time) {
		from.AwaitTask("ingress", "gate", "running")
		// Nomad stamps this event once it has heard of the exit, so it is an upper bound.
		gate = append(gate, lastEvent(to.AwaitTask("ingress", "gate", "dead"), nomad.TaskTerminated).Sub(arrived))
		toStart = append(toStart, lastEvent(to.AwaitTask("ingress", "haproxy", "running"), nomad.TaskStarted).Sub(arrived))
	})
	row("  kernel's event to the gate's exit", gate.String())
	row("  kernel's event to Nomad's \"Started\"", toStart.String())

	inPlace := restartsInPlace(l)
	row("the same task restarted in place: its exit to first answer", inPlace.String())
	target(t, "median, as a multiple of a restart in place", serving.median().Seconds()/inPlace.median().Seconds(), 1.3, "")
	target(t, "median to the gate's exit", gate.median().Seconds()*1000, 10, " ms")
}

// An allocation's first takeover also has Nomad prepare the task.
func TestStandbyFirstTakeover(t *testing.T) {
	l := lab.Start(t, lab.Config{NoConsul: true})
	arrivals := watchArrivals(l)
	for _, logs := range []bool{true, false} {
		var times samples
		alternate(l, 10, func(from, to *lab.Host) {
			job := l.Example("standby", "driver=raw_exec")
			task := job.TaskGroups[0].Tasks[1]
			task.Env = map[string]string{"ROUND": fmt.Sprint(len(times))} // for new allocations
			task.LogConfig = &nomad.LogConfig{Disabled: new(!logs)}
			l.Submit(job)
			l.AwaitRunning("ingress", l.Clients...)
			l.AwaitServing(ingressPort, from)
			failOver("web", from, to)
			first, _ := whenServing(l, ingressPort, to)
			times = append(times, first.Sub(arrivals.of(l, to, lab.VIP)))
		})
		row(fmt.Sprintf("standby, raw_exec: first takeover, with logs: %t", logs), times.String())
	}
	var launches samples
	for range 20 {
		began := time.Now()
		_ = exec.Command("nomad", "executor").Run() // not launched by an agent, it exits at once
		launches = append(launches, time.Since(began))
	}
	row("launching Nomad's executor, as each task start does", launches.String())
}

func restartsInPlace(l *lab.Lab) (times samples) {
	allocations, err := l.Allocations("ingress")
	l.Must(err)
	var active nomad.Allocation
	for _, a := range allocations {
		if a.NodeName == l.N1.Name {
			active.ID = a.ID
		}
	}
	for range failovers {
		began := time.Now()
		l.Must(l.Nomad.Allocations().Restart(&active, "haproxy", nil)) // it returns when the task has ended
		first, _ := whenServing(l, ingressPort, l.N1)
		l.Await("the restart in the task's events", func() error {
			task := l.N1.AwaitTask("ingress", "haproxy", "running")
			ended := lastEvent(task, nomad.TaskTerminated)
			if ended.After(began) {
				times = append(times, first.Sub(ended))
			}
			return lab.Equal(ended.After(began), true)
		})
	}
	return times
}

func TestStandbyBaselineNotifyScript(t *testing.T) {
	l := lab.Start(t, lab.Config{
		NoNomad: true, NoConsul: true,
		Keepalived: "global_defs {\nscript_user root\n}\n" +
			lab.Instance("web", 51, lab.VIP+"/24", `notify_master "/bin/sh /opt/proxy start"`, `notify_fault "/bin/sh /opt/proxy stop"`),
	})
	haproxy.install(l)
	l.N1.Sh("/opt/proxy start >/dev/null 2>&1")
	takeovers(l, "notify script", byKeepalived, func(from, _ *lab.Host, _ time.Time) {
		l.Await("the old proxy to end", func() error { return lab.Equal(from.Listens(ingressPort), false) })
	})
}
