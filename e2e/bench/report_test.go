//go:build bench

package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
	"github.com/nomadvip/nomad-vip/internal/inspect"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// startReporting returns a lab with no Consul, in which every host declares the VIP and has a watcher, and two run the job.
func startReporting(t *testing.T, hosts int) *lab.Lab {
	// A hundred agents fit on two cores only if they gather no statistics, and nothing is restarted for being slow to start.
	l := lab.Start(t, lab.Config{
		Clients: hosts, Steering: true, NoConsul: true, NoWatcher: true,
		Client: lab.SteeringClient(t) + `telemetry { collection_interval = "1h" }`,
		Server: "server {\nenabled = true\nheartbeat_grace = \"1h\"\n}",
	})
	watcher := l.Parse(l.File("jobs/watcher.nomad.hcl"), "consul_address=", "driver=raw_exec")
	task := watcher.TaskGroups[0].Tasks[0]
	task.Services, task.LogConfig = nil, &nomad.LogConfig{Disabled: new(true)}
	l.Submit(watcher)
	for _, h := range l.Clients {
		h.AwaitAttribute(attribute.Advised, "true")
	}
	l.Submit(l.SteeredJob("count = 2\nconstraint {\nattribute = \"${node.unique.name}\"\nregexp = \"^n[12]$\"\n}"))
	l.AwaitRunning("steered", l.N1, l.N2)
	l.N2.AwaitTrackValue("web", "1")
	l.N1.Sh("until nomad-vip move web n1; do sleep 1; done")
	awaitShown(l, l.N1)
	return l
}

// awaitShown returns when a `status` has ended that shows the host as the holder, with the one active copy.
func awaitShown(l *lab.Lab, h *lab.Host) {
	l.Await("status to show "+h.Name, func() error {
		var s inspect.Status
		if err := json.Unmarshal([]byte(l.N1.Try("nomad-vip status -json -consul-address=").Stdout), &s); err != nil || len(s.VIPs) == 0 {
			return fmt.Errorf("no VIP was shown: %w", err)
		}
		active := slices.DeleteFunc(s.Jobs, func(p inspect.Placement) bool { return p.Reason != verdict.Active })
		return cmp.Or(lab.Equal(strings.Join(s.VIPs[0].Holders, " "), h.Name), lab.Equal(len(active) == 1 && active[0].Node == h.Name, true))
	})
}

// raftIndex counts all that has been written to Nomad.
func raftIndex(l *lab.Lab) float64 {
	server := l.Servers[0]
	server.Sh("nomad agent-info > /tmp/info")
	return number(l, server.Path("/tmp/info"), "last_log_index =")
}

// attributesSettle is twice the time in which a client tells the servers of a change.
const attributesSettle = 20 * time.Second

func TestReports(t *testing.T) {
	const moves = 20
	l := startReporting(t, 2)
	arrived := watchArrivals(l)
	var returned, shown samples
	alternate(l, moves, func(_, to *lab.Host) {
		time.Sleep(2 * time.Second) // for the last holder to be a backup again
		began := time.Now()
		l.N1.Sh("nomad-vip move web " + to.Name)
		returned = append(returned, time.Since(began))
	})
	alternate(l, moves, func(_, to *lab.Host) {
		time.Sleep(2 * time.Second)
		l.N1.Spawn("move", slices.Concat([]string{"env"}, l.N1.OperatorEnv(), []string{"nomad-vip", "move", "web", to.Name})...)
		at := arrived.of(l, to, lab.VIP)
		awaitShown(l, to)
		shown = append(shown, time.Since(at))
	})
	row("`move` returns", returned.String())
	target(t, "the slowest `move`", slices.Max(returned).Seconds(), 1.5, " s")
	row("the VIP's arrival to its active copy in `status`", shown.String())
	target(t, "the slowest `status`", slices.Max(shown).Seconds(), 1, " s")

	time.Sleep(attributesSettle)
	before := raftIndex(l)
	time.Sleep(2 * time.Minute)
	row("two idle minutes", fmt.Sprintf("%.0f Raft entries; Nomad's leader writes one barrier a minute by itself", raftIndex(l)-before))
	var written float64
	for _, table := range []string{"nodes", "vars", "allocations", "evaluations"} {
		var entries []struct{}
		meta, err := l.Nomad.Raw().Query("/v1/"+table, &entries, nil)
		if l.Must(err); float64(meta.LastIndex) > before {
			written++
		}
	}
	target(t, "of nodes, variables, allocations and evaluations, written", written, 0, "")
}

func TestScaleHosts(t *testing.T) {
	const moves = 4
	measureTwoSizes(t, 10, "hosts: `move` returns", func(t *testing.T, n int) cost {
		l := startReporting(t, n)
		time.Sleep(attributesSettle)
		server := l.Servers[0].PID(lab.NomadAgent)
		entries, serverCPU := raftIndex(l), cpuTime(l, server)
		c := costOf(l, moves, func(_, to *lab.Host) time.Duration {
			began := time.Now()
			l.N1.Sh("nomad-vip move web " + to.Name)
			defer time.Sleep(attributesSettle)
			return time.Since(began)
		})
		row(fmt.Sprintf("%d hosts: a move and the %s after it", n, attributesSettle), fmt.Sprintf("%.1f Raft entries, %.2f MB read, the server's CPU%s",
			(raftIndex(l)-entries)/moves, c.megabytes, ms((cpuTime(l, server)-serverCPU)/moves)))
		return c
	})
}
