//go:build bench

package bench

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

const handovers = 30

// outage returns how long a client goes without an answer when cause makes the VIP leave its holder.
func outage(l *lab.Lab, to *lab.Host, cause func()) time.Duration {
	ctx, cancel := context.WithTimeout(context.Background(), l.Patience)
	defer cancel()
	var outages samples
	var calling sync.WaitGroup
	calling.Go(func() {
		l.OnNewServer(ctx, ingressPort, func(name string, outage time.Duration) {
			if name == to.Name {
				outages = append(outages, outage)
				cancel()
			}
		})
	})
	time.Sleep(50 * time.Millisecond) // for the client to have had an answer first
	cause()
	calling.Wait()
	l.Must(lab.Equal(len(outages) > 0, true))
	return outages[0]
}

// A disruption is one of an ordinary day's reasons for the VIP to move.
type disruption struct {
	name string
	// begin returns what undoes it, if anything must.
	begin func(l *lab.Lab, from, to *lab.Host) (undo func())
}

var disruptions = []disruption{
	{"move", func(l *lab.Lab, _, to *lab.Host) func() {
		// In the background, since the command also waits for the servers to hear of the result.
		l.N1.Spawn("move", slices.Concat([]string{"env"}, l.N1.OperatorEnv(), []string{"nomad-vip", "move", "web", to.Name})...)
		return nil
	}},
	{"drain", func(l *lab.Lab, from, _ *lab.Host) func() {
		id := from.AwaitStatus("ready").ID
		_, err := l.Nomad.Nodes().UpdateDrain(id, &nomad.DrainSpec{Deadline: time.Hour}, false, nil)
		l.Must(err)
		return func() {
			from.AwaitNode("drained", func(n *nomad.Node) error { return lab.Equal(n.DrainStrategy == nil, true) })
			_, err := l.Nomad.Nodes().ToggleEligibility(id, true, nil)
			l.Must(err)
		}
	}},
	{"update", func(l *lab.Lab, _, _ *lab.Host) func() {
		l.Submit(ingress(l))
		// The VIP may move once more, for the new version's trial.
		return func() {
			l.AwaitRunning("ingress", l.Clients...)
			l.Await("the end of the trial", func() error {
				return cmp.Or(lab.Contains(l.N1.Sh("nomad job deployments -latest ingress"), "successful"), lab.Equal(l.N1.TrackValue("web")+l.N2.TrackValue("web"), "11"))
			})
		}
	}},
	{"crash", func(_ *lab.Lab, from, _ *lab.Host) func() {
		from.Signal(`^/usr/sbin/haproxy -W`, syscall.SIGKILL)
		// Two crashes in a row would keep the VIP away, but a clean stop wipes the slate.
		return func() {
			from.AwaitTrackValue("web", "1")
			from.End(`/nomad-vip run `, syscall.SIGTERM)
			from.AwaitTrackValue("web", "0")
		}
	}},
}

// ingress returns a new version of the shipped job, with shorter waits between the samples.
func ingress(l *lab.Lab) *nomad.Job {
	job := l.Example("run", "driver=raw_exec") // so that no sample waits for a chroot to be built
	group := job.TaskGroups[0]
	group.Update.MinHealthyTime, group.RestartPolicy.Attempts = new(time.Second), new(20)
	group.Tasks[1].Env = map[string]string{"VERSION": time.Now().String()}
	return job
}

func (d disruption) measure(t *testing.T) (outages samples) {
	l := lab.Start(t, lab.Config{Steering: true, NoConsul: true, Keepalived: lab.RecommendedConf(t)})
	l.Submit(ingress(l))
	awaitAtRest(l)
	for range handovers {
		from := l.Holder()
		to := l.Clients[1-slices.Index(l.Clients, from)]
		l.Await("a failover to be ready", func() error {
			return lab.Contains(strings.Join(strings.Fields(l.N1.Try("nomad-vip status").Stdout), " "), "web held "+from.Name, "web ready "+to.Name)
		})
		time.Sleep(time.Second) // keepalived takes over promptly only once it has heard the master

		var undo func()
		outages = append(outages, outage(l, to, func() { undo = d.begin(l, from, to) }))
		if undo != nil {
			undo()
		}
		awaitAtRest(l)
	}
	return outages
}

// awaitAtRest waits until Nomad has no task left to start.
func awaitAtRest(l *lab.Lab) {
	l.AwaitRunning("ingress", l.Clients...)
	for _, h := range l.Clients {
		h.AwaitWatcher()
		l.Await("a ready copy", func() error { return lab.Equal(slices.Contains([]string{"1", "2"}, h.TrackValue("web")), true) })
	}
	l.AwaitServing(ingressPort, l.Holder())
}

func TestSteering(t *testing.T) {
	var baseline samples
	if !t.Run("Pacemaker", func(t *testing.T) {
		cluster := startPacemaker(t, haproxy)
		alternate(cluster.Lab, handovers, func(from, to *lab.Host) {
			baseline = append(baseline, outage(cluster.Lab, to, func() { cluster.move(from, to) }))
			cluster.awaitIdle()
		})
		row("a client's whole outage: crm_resource --move", baseline.String())
	}) {
		return
	}

	// Each lab has the machine to itself, as Pacemaker's had. Another lab's agents would hold up HAProxy's start.
	for _, d := range disruptions {
		t.Run(d.name, func(t *testing.T) {
			outages := d.measure(t)
			row(fmt.Sprint("a client's whole outage: ", d.name), outages.String())
			target(t, d.name+", median as a share of Pacemaker's", outages.median().Seconds()/baseline.median().Seconds(), 1.0/5, "")
		})
	}
}
