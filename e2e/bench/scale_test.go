//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// cost is what one failover takes at some size.
type cost struct {
	elapsed time.Duration
	// cpu is the time that our processes ran, and memory the peak of the largest.
	cpu    time.Duration
	memory float64
	// megabytes is how much our processes read.
	megabytes float64
}

// atTwoSizes measures at the usual size and at ten times that, which may take ten times the CPU.
func atTwoSizes(t *testing.T, usual int, what string, measure func(*testing.T, int) cost) (large cost) {
	small, large := measureTwoSizes(t, usual, what, measure)
	target(t, "growth of CPU time for ten times the size", large.cpu.Seconds()/small.cpu.Seconds(), 10, "")
	return large
}

func measureTwoSizes(t *testing.T, usual int, what string, measure func(*testing.T, int) cost) (small, large cost) {
	var costs []cost
	for _, size := range []int{usual, 10 * usual} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			c := measure(t, size)
			row(fmt.Sprintf("%d %s", size, what), fmt.Sprintf("%s  CPU%s  peak %.1f MiB", ms(c.elapsed), ms(c.cpu), c.memory))
			costs = append(costs, c)
		})
	}
	if len(costs) < 2 {
		t.FailNow()
	}
	target(t, "memory", costs[1].memory, 40, " MiB")
	return costs[0], costs[1]
}

// costOf returns the median time that move reports, and the mean CPU time and input.
func costOf(l *lab.Lab, moves int, move func(from, to *lab.Host) time.Duration) (c cost) {
	var pids []int
	for _, h := range l.Clients {
		pids = append(append(pids, h.PIDs(lab.Plugin)...), h.PIDs(lab.Watcher)...)
	}
	for _, pid := range pids {
		c.cpu -= cpuTime(l, pid)
		c.megabytes -= megabytesRead(l, pid)
	}
	var elapsed samples
	alternate(l, moves, func(from, to *lab.Host) { elapsed = append(elapsed, move(from, to)) })
	for _, pid := range pids {
		c.cpu, c.memory = c.cpu+cpuTime(l, pid), max(c.memory, mebibytes(l, pid, "VmHWM"))
		c.megabytes += megabytesRead(l, pid)
	}
	c.elapsed, c.cpu, c.megabytes = elapsed.median(), c.cpu/time.Duration(moves), c.megabytes/float64(moves)
	return c
}

func megabytesRead(l *lab.Lab, pid int) float64 {
	return number(l, fmt.Sprintf("/proc/%d/io", pid), "rchar:") / 1e6
}

// keysChangeHands times a move from the VIP's arrival until n holder keys are right.
func keysChangeHands(l *lab.Lab, n int, name func(*lab.Host) string) func(from, to *lab.Host) time.Duration {
	arrived := watchArrivals(l)
	return func(from, to *lab.Host) time.Duration {
		written := whenKeys(l, "nomad-vip/", name(to), n)
		failOver("web", from, to)
		return written().Sub(arrived.of(l, to, lab.VIP))
	}
}

func TestScaleVIPs(t *testing.T) {
	large := atTwoSizes(t, 25, "VIPs: the first address to the last key", func(t *testing.T, n int) cost {
		// The first of a sync group to arrive is web, and its fault is everyone's.
		conf := lab.Instance("web", 1, lab.VIP+"/24")
		names := "web"
		for i := 2; i <= n; i++ {
			conf += fmt.Sprintf("vrrp_instance v%d {\ninterface eth0\nvirtual_router_id %[1]d\n@n1 priority 150\nnopreempt\n"+
				"virtual_ipaddress {\n198.51.100.%[1]d/32\n}\ntrack_file {\nweb_maintenance weight 0\n}\n}\n", i)
			names += fmt.Sprint("\nv", i)
		}
		l := lab.Start(t, lab.Config{Keepalived: conf + "vrrp_sync_group all {\ngroup {\n" + names + "\n}\n}\n"})
		whenKeys(l, "nomad-vip/", "n1", n)()
		c := costOf(l, 10, keysChangeHands(l, n, (*lab.Host).String))

		// A reload closes keepalived's sockets for a time that grows with its config.
		before, err := l.N1.Metric("nomad_vip_transitions_total")
		l.Must(err)
		l.N1.ReloadKeepalived()
		time.Sleep(3 * time.Second)
		after, err := l.N1.Metric("nomad_vip_transitions_total")
		l.Must(cmp.Or(err, lab.Equal(after, before)))
		return c
	})
	target(t, "250 keys change hands", large.elapsed.Seconds(), 1, " s")
}

func TestScaleAddresses(t *testing.T) {
	atTwoSizes(t, 500, "unrelated addresses: VIP to key", func(t *testing.T, n int) cost {
		l := lab.Start(t, lab.Config{})
		var batch strings.Builder
		for i := range n {
			fmt.Fprintf(&batch, "addr add 198.18.%d.%d/32 dev eth0\n", i/250, 1+i%250)
		}
		for _, h := range l.Clients {
			h.Write("/tmp/batch", batch.String())
			h.Sh("ip -batch /tmp/batch")
		}
		l.N2.AwaitNode("listing them", func(n *nomad.Node) error { return lab.Contains(n.Attributes["unique.vip.host_addresses"], "198.18.") })
		return costOf(l, 20, keysChangeHands(l, 1, (*lab.Host).String))
	})
}

// Nomad answers each change with a node's whole list. With ten times the allocations the list is
// ten times as long and also changes for longer, so here the size is what Nomad sends. The tests
// of remote.Feed bound how often the watcher asks.
func TestScaleAllocations(t *testing.T) {
	small, large := measureTwoSizes(t, 50, "allocations: the servers know to the last stop", func(t *testing.T, n int) cost {
		// A guard on an address that never leaves is a task without a process.
		l := lab.Start(t, lab.Config{NoConsul: true, Client: `client { enabled = true }
plugin "nomad-vip" {
  config { vips = ["web=` + lab.VIP + `", "always=192.0.2.21,192.0.2.22"] }
}`})
		l.Patience = 5 * time.Minute
		l.Submit(l.Parse(fmt.Sprintf(manyAllocations, n)))
		awaitAll := func(h *lab.Host) {
			l.Await("all on "+h.Name, func() error {
				summary, _, err := l.Nomad.Jobs().Summary("many", nil)
				if err != nil {
					return err
				}
				return lab.Equal([2]int{summary.Summary["g"].Running, summary.Summary["g"].Starting}, [2]int{n, 0})
			})
		}
		awaitAll(l.N1)
		c := costOf(l, 1, func(from, to *lab.Host) time.Duration {
			l.MoveVIP(to)
			known := whenServersKnow(l, to)
			l.Await("every stop", func() error {
				stops, err := from.Metric("nomad_vip_moves_total")
				return cmp.Or(err, lab.Equal(int(stops) >= n, true))
			})
			elapsed := time.Since(known)
			l.Await("every replacement", func() error { return l.Placed("many", slices.Repeat([]*lab.Host{to}, n)...) })
			return elapsed
		})
		l.MustCount("many", 2*n)
		return c
	})
	row("what Nomad sent", fmt.Sprintf("%.1f and %.1f MB", small.megabytes, large.megabytes))
	target(t, "growth of CPU time, against that of what Nomad sent", large.cpu.Seconds()/small.cpu.Seconds(), large.megabytes/small.megabytes, "")
}

const manyAllocations = `job "many" {
  constraint {
    attribute = "${attr.vip.web.held}"
    value     = "true"
  }
  group "g" {
    count = %d
    update { max_parallel = 0 }
    ephemeral_disk { size = 10 }
    task "t" {
      driver = "vip"
      config { exit_without = "always" }
      logs {
        max_files     = 1
        max_file_size = 1
      }
      resources {
        cpu    = 1
        memory = 10
      }
    }
  }
}`

func TestScaleWatchers(t *testing.T) {
	const window = time.Minute
	var traffic []float64
	atTwoSizes(t, 10, "watchers on one Consul: VIP to key", func(t *testing.T, n int) cost {
		l := lab.Start(t, lab.Config{NoNomad: true})
		watch := func(h *lab.Host, name string, more ...string) {
			h.Spawn(name, append([]string{"nomad-vip", "watch", "-nomad-address=", "-http-address=", "-node-name=" + name}, more...)...)
		}
		watch(l.N1, "n1")
		watch(l.N2, "n2")
		for i := range n - 2 {
			// Candidates that never win: the VIP is on no loopback.
			watch(l.Clients[i%2], fmt.Sprint("backup", i), "-vip=web="+lab.VIP+"@lo")
		}
		l.Await("a session each", func() error {
			sessions, _, err := l.Consul.Session().List(nil)
			return cmp.Or(err, lab.Equal(len(sessions), n))
		})
		l.AwaitKey("web", l.N1)
		c := costOf(l, 10, keysChangeHands(l, 1, (*lab.Host).String))

		time.Sleep(30 * time.Second) // the blocking queries lengthen
		sample := func() (raftIndex, bytes float64) {
			server := l.Servers[0]
			server.Sh("consul info > /tmp/info")
			for _, h := range l.Clients { // on a client only the watchers use loopback
				bytes += number(l, fmt.Sprintf("/proc/%d/net/dev", h.PID(lab.ConsulAgent)), "lo:")
			}
			return number(l, server.Path("/tmp/info"), "last_log_index ="), bytes
		}
		index, bytes := sample()
		time.Sleep(window)
		laterIndex, laterBytes := sample()
		traffic = append(traffic, (laterBytes-bytes)/float64(n)/window.Seconds())
		row(fmt.Sprintf("%d idle watchers, for a minute", n), fmt.Sprintf("%.0f Raft entries, %.0f bytes a second each", laterIndex-index, traffic[len(traffic)-1]))
		// Consul's leader writes one barrier a minute by itself.
		target(t, "Raft entries", laterIndex-index, 2, "")
		return c
	})
	target(t, "growth of one idle watcher's traffic", traffic[1]/traffic[0], 1.2, "")
}
