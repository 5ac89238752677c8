//go:build bench

package bench

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

const powerCuts = 5

// cutPower returns a client's outage each time that the holder loses power. rejoin follows each boot.
func cutPower(l *lab.Lab, rejoin func(*lab.Host)) (outages samples) {
	for range powerCuts {
		holder := l.Holder()
		l.AwaitServing(ingressPort, holder)
		outages = append(outages, outage(l, l.Clients[1-slices.Index(l.Clients, holder)], holder.PowerOff))
		holder.PowerOn()
		rejoin(holder)
	}
	return outages
}

func TestPowerCut(t *testing.T) {
	byPacemaker := func(name string, totem ...string) (outages samples) {
		if !t.Run(name, func(t *testing.T) {
			cluster := startPacemaker(t, haproxy, totem...)
			cluster.N1.Sh("crm_resource --clear -r web && crm_attribute --type rsc_defaults -n resource-stickiness -v 100")
			cluster.awaitIdle()
			outages = cutPower(cluster.Lab, func(h *lab.Host) { cluster.join(h); cluster.awaitIdle() })
			row("the holder loses power: "+name, outages.String())
		}) {
			t.FailNow()
		}
		return outages
	}
	baseline := byPacemaker("Pacemaker")
	// That is as long a silence as the recommended keepalived.conf allows.
	byPacemaker("Pacemaker with a token of 300 ms", "token: 300")

	l := lab.Start(t, lab.Config{Steering: true, Keepalived: lab.RecommendedConf(t)})
	l.Submit(ingress(l))
	awaitAtRest(l)
	outages := cutPower(l, func(*lab.Host) { awaitAtRest(l) })
	row("the holder loses power: nomad-vip", outages.String())
	target(t, "the slowest of those", slices.Max(outages).Seconds(), 0.4, " s")
	target(t, "the median as a share of Pacemaker's", outages.median().Seconds()/baseline.median().Seconds(), 1.0/20, "")
}

const loadJob = `job "load" {
  type = "batch"
  constraint {
    attribute = "${node.unique.name}"
    value     = "n1"
  }
  task "loops" {
    driver = "raw_exec"
    config {
      command = "/bin/sh"
      args    = ["-c", %q]
    }
  }
}`

// TestSaturation counts false failovers. Instances with shorter intervals, and a lab whose keepalived has an ordinary priority, show the margin.
func TestSaturation(t *testing.T) {
	const duration, loopsPerCore = 20 * time.Minute, 8
	intervals := []string{"0.05", "0.02", "0.01"}
	conf := lab.RecommendedConf(t)
	for i, interval := range intervals {
		conf += lab.Instance(fmt.Sprint("every", i), 52+i, fmt.Sprintf("192.0.2.%d/24", 101+i), "version 3", "advert_int "+interval)
	}
	l := lab.Start(t, lab.Config{Steering: true, Keepalived: conf})
	l.Submit(ingress(l))
	awaitAtRest(l)
	plain := lab.Start(t, lab.Config{NoNomad: true, NoConsul: true, Keepalived: strings.Replace(conf, "vrrp_priority -20", "", 1)})

	counts := func(l *lab.Lab) (all []int) {
		for _, instance := range []string{"web", "every0", "every1", "every2"} {
			all = append(all, strings.Count(l.N1.Log("keepalived")+l.N2.Log("keepalived"), "("+instance+") Entering MASTER"))
		}
		return all
	}
	before, plainBefore := counts(l), counts(plain)
	// As many loops run in a Nomad task as in keepalived's own cgroup.
	load := fmt.Sprintf("for i in `seq %d`; do timeout %.0f sh -c 'while :; do :; done' & done; wait", loopsPerCore*runtime.NumCPU(), duration.Seconds())
	l.Submit(l.Parse(fmt.Sprintf(loadJob, load)))
	l.N1.AwaitTask("load", "loops", "running")
	l.N1.Spawn("load", "sh", "-c", load)
	time.Sleep(duration)
	after, plainAfter := counts(l), counts(plain)
	for i, interval := range slices.Concat([]string{"0.1"}, intervals) {
		row("false failovers at advert_int "+interval, fmt.Sprintf("%d, and %d at an ordinary priority", after[i]-before[i], plainAfter[i]-plainBefore[i]))
	}
	target(t, "those with the recommended file", float64(after[0]-before[0]), 0, "")
}
