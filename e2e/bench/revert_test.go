//go:build bench

package bench

import (
	"cmp"
	"flag"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

var badUpdates = flag.Int("bad-updates", 20, "how often TestRevert deploys each bad version on each number of hosts")

// A badUpdate is what came of deploying a version that cannot serve.
type badUpdate struct {
	reverted bool
	outage   time.Duration
	// first is the host whose copy Nomad replaced first, and holder had the VIP then.
	first, holder string
}

// A badVersion passes the example's -verify, since it has the same HAProxy config.
type badVersion struct {
	name string
	// command replaces the example's.
	command []string
	// limit is the longest outage that it may cause, if there is a target.
	limit time.Duration
}

var badVersions = []badVersion{
	{"exits at once", []string{"/bin/false"}, time.Second},
	{"exits after 1 s", []string{"/usr/bin/timeout", "1", "/usr/sbin/haproxy", "-db", "-f", "${NOMAD_TASK_DIR}/haproxy.cfg"}, 0},
}

// shipped returns the example with its update, restart and reschedule blocks as they are.
func shipped(l *lab.Lab) *nomad.Job {
	return l.Example("run", "driver=raw_exec", fmt.Sprint("candidates=", len(l.Clients)))
}

func (b badVersion) job(l *lab.Lab) *nomad.Job {
	job := shipped(l)
	config := job.TaskGroups[0].Tasks[1].Config
	var args []string
	for _, arg := range config["args"].([]any) {
		args = append(args, arg.(string))
	}
	config["args"] = slices.Concat(args[:slices.Index(args, "--")+1], b.command)
	return job
}

// deploy starts and ends with the good version running everywhere.
func (b badVersion) deploy(l *lab.Lab, holder *lab.Host) badUpdate {
	l.SettleOn(holder)
	l.AwaitServing(ingressPort, holder)

	caller := l.StartCaller(lab.VIP, ingressPort, 25*time.Millisecond)
	version := l.Deploy(b.job(l))
	result := badUpdate{holder: holder.Name}
	l.Await("the first new copy", func() error {
		allocations, err := l.Allocations("ingress")
		if i := slices.IndexFunc(allocations, func(a *nomad.AllocationListStub) bool { return a.JobVersion == version }); i >= 0 {
			result.first = allocations[i].NodeName
		}
		return cmp.Or(err, lab.Equal(result.first != "", true))
	})
	if result.reverted = l.AwaitDeployment("ingress", version) == "failed"; !result.reverted {
		l.Submit(shipped(l))
	}
	l.Must(lab.Equal(l.AwaitDeployment("ingress", version+1), "successful"))
	awaitAtRest(l)
	result.outage = caller.Stop()
	return result
}

// measure moves the VIP on before each update, since which copy goes first is Nomad's choice.
func (b badVersion) measure(t *testing.T, hosts int) (results []badUpdate) {
	l := lab.Start(t, lab.Config{Clients: hosts, Steering: true, NoConsul: true})
	l.Must(lab.Equal(l.AwaitDeployment("ingress", l.Deploy(shipped(l))), "successful"))
	for i := range *badUpdates {
		results = append(results, b.deploy(l, l.Clients[i%hosts]))
	}
	return results
}

func (b badVersion) report(t *testing.T, hosts int, results []badUpdate) {
	var outages samples
	var kept, holderFirst int
	first := map[string]int{}
	for _, r := range results {
		outages = append(outages, r.outage)
		first[r.first]++
		if !r.reverted {
			kept++
		}
		if r.first == r.holder {
			holderFirst++
		}
	}
	what := fmt.Sprintf("%s, %d hosts", b.name, hosts)
	row(what+": a client's whole outage", outages.String())
	row(what+": replaced first", fmt.Sprintf("the holder %d times, a backup %d times; by host %v", holderFirst, len(results)-holderFirst, first))
	target(t, what+", not reverted", float64(kept), 0, "")
	if b.limit > 0 {
		target(t, what+", longest outage", slices.Max(outages).Seconds(), b.limit.Seconds(), " s")
	}
	if holderFirst == 0 || holderFirst == len(results) {
		t.Error(what + ": only one order of replacement was seen")
	}
}

// An update and its revert mostly wait for Nomad's timers, so the four labs run at once.
func TestRevert(t *testing.T) {
	var labs sync.WaitGroup
	var reporting sync.Mutex
	for _, b := range badVersions {
		for _, hosts := range []int{2, 3} {
			labs.Go(func() {
				t.Run(fmt.Sprintf("%s on %d hosts", b.name, hosts), func(t *testing.T) {
					results := b.measure(t, hosts)
					reporting.Lock()
					defer reporting.Unlock()
					b.report(t, hosts, results)
				})
			})
		}
	}
	labs.Wait()
}
