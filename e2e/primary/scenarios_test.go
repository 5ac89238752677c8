//go:build e2e

package primary

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/database"
	"github.com/nomadvip/nomad-vip/e2e/lab"
	"github.com/nomadvip/nomad-vip/internal/inspect"
)

func TestPlannedChangesLoseNoWrite(t *testing.T) {
	eachKind(t, func(t *testing.T, kind database.Kind) {
		c := start(t, kind, lab.Config{})
		primary := c.AwaitSettled()
		c.Must(lab.Contains(primary.Sh("nomad-vip doctor"), "ok:"))
		for _, h := range c.Clients {
			active, err := h.Metric("nomad_vip_primary", `nomad_job="`+c.Name+`"`)
			c.Must(cmp.Or(err, lab.Equal(active == 1, h == primary)))
		}
		c.lay(move, move, drain, update, jobStop, moveToALaggard, partition)
	})
}

func TestAColdStartLosesNoWrite(t *testing.T) {
	eachKind(t, func(t *testing.T, kind database.Kind) {
		start(t, kind, lab.Config{}).lay(powerCut, emptyDiskFirst, crashInFirstSync, damagedRecord)
	})
}

func TestADeadPrimaryIsReplaced(t *testing.T) {
	eachKind(t, func(t *testing.T, kind database.Kind) {
		start(t, kind, lab.Config{Clients: 3}).lay(crash, freeze, supervisorKilled, cutOff, powerOff, move)
	})
}

func TestSynchronousReplicationLosesNoWriteToAPowerCut(t *testing.T) {
	c := start(t, database.Postgres, lab.Config{}, "synchronous=true")
	primary := c.AwaitSettled()
	term := c.Record().Term
	primary.PowerOff()
	c.Await("a new term", func() error { return lab.Equal(c.Record().Term > term, true) })
	primary.PowerOn()
	c.AwaitSettled()
	c.MustHaveAll()
}

func TestStatusIsNotOKWithNoPrimary(t *testing.T) {
	c := start(t, database.Redis, lab.Config{})
	c.N1.Sh("nomad acl policy delete redis-lease")
	c.Await("status and doctor to name the cause", func() error {
		return cmp.Or(lab.Contains(c.N1.Try("nomad-vip status").Stdout, "stuck", "refuse it"), lab.Contains(c.N1.Try("nomad-vip doctor").Stdout, "lease.policy.hcl"))
	})
	c.Must(lab.Contains(c.N1.Sh("cat /opt/nomad/data/alloc/*/alloc/logs/redis.stderr.*"), "nomad acl policy apply"))
	c.AllowLease(c.Name)

	// With no watcher left, the VIP goes round, and each move must not excuse the outage anew.
	primary := c.AwaitSettled()
	for _, h := range []*lab.Host{c.Other(primary), primary} {
		h.Sh("nomad node drain -enable -self -yes")
	}
	c.Await("a problem", func() error { return lab.Contains(c.N1.Try("nomad-vip status").Stdout, "it has not served for over") })
	for range 2 {
		for holder := c.Holder(); holder.Has(lab.VIP); {
			c.Must(lab.Equal(c.N1.Try("sleep 0.5; nomad-vip status").Code, 2))
		}
	}
	for _, h := range c.Clients {
		h.Sh("nomad node eligibility -enable -self")
	}
	c.AwaitSettled()
	c.MustHaveAll()
}

func TestOnlyForcePromotesACopyThatIsBehind(t *testing.T) {
	c := start(t, database.Redis, lab.Config{})
	for _, primaryLives := range []bool{true, false} {
		primary := c.AwaitSettled()
		laggard, began := c.Other(primary), time.Now()
		c.cutReplication(laggard, primary)
		c.awaitRenewals(16 * time.Second)
		if !primaryLives {
			primary.PowerOff()
			c.awaitNoCopyInStep(laggard)
			c.Must(lab.Equal(c.FirstAck(laggard.Name, began).IsZero(), true))
		}
		c.Must(lab.Contains(laggard.Sh("nomad-vip move -force web "+laggard.Name), "though it was not in step"))
		c.awaitPrimary(laggard)
		c.Must(lab.Equal(c.MayHaveLost(began.Add(-unreplicated), time.Now()) > 0, true))
		c.Must(lab.Equal(c.Record().Forced, ""))
		laggard.Heal()
	}
}

func TestACopyFromBeforeAFreshStartKeepsItsDataUntilItIsToldToRejoin(t *testing.T) {
	c := start(t, database.Redis, lab.Config{})
	old := c.AwaitSettled()
	empty := c.Other(old)
	c.stopJob()
	old.Sh("nomad var put -force " + c.LeasePath() + " lease=garbage && nomad node eligibility -disable -self")
	empty.Erase(c.Volume())
	c.MoveVIP(empty)
	c.Submit(c.Job())
	c.awaitNoCopyInStep(empty)
	empty.Sh("nomad-vip move -force web " + empty.Name)
	c.awaitPrimary(empty)

	checksums := "find " + c.Volume() + " -type f -name '*.aof' | sort | xargs -r cksum"
	data := old.Sh(checksums)
	old.Sh("nomad node eligibility -enable -self")
	c.AwaitLease("status to say what to do", func(_ inspect.Lease, s inspect.Status) error {
		return lab.Contains(fmt.Sprint(s.ProblemCodes, s.Problems), "foreign_data", "delete nomad-vip.*.state", "nomad alloc restart")
	})
	c.Must(lab.Equal(old.Try("nomad-vip move -force web "+old.Name).Code, 2))
	c.Must(cmp.Or(lab.Contains(data, ".aof"), lab.Equal(old.Sh(checksums), data)))

	old.Sh("rm " + c.Volume() + "/nomad-vip.*.state && nomad alloc restart " + old.RunningAllocation(c.Name))
	c.Must(lab.Equal(c.AwaitSettled(), empty))
}

func TestAnOrdinaryDayKeepsTheLeaseAndNoServerEndsIt(t *testing.T) {
	c := start(t, database.Redis, lab.Config{Servers: 3})
	primary, began := c.AwaitSettled(), time.Now()
	c.Must(lab.Contains(primary.Sh("nomad-vip doctor"), "ok:"))
	term := c.Record().Term
	// One of the three is the leader, and one is the server that the primary's agent talks to.
	lose := func(server *lab.Host) {
		server.PowerOff()
		c.awaitRenewals(4 * time.Second)
		server.PowerOn()
		c.Await("three healthy servers", func() error {
			return lab.Equal(server.Try(`nomad operator api /v1/operator/autopilot/health | grep -c '"FailureTolerance":1'`).Code, 0)
		})
	}
	for _, server := range c.Servers {
		lose(server)
	}
	restartAgent := func() {
		primary.End(lab.NomadAgent, syscall.SIGTERM)
		primary.StartNomad()
		c.awaitRenewals(4 * time.Second)
	}
	lose(c.NomadLeader())
	restartAgent()
	primary.End(lab.Plugin, syscall.SIGTERM)
	c.awaitRenewals(4 * time.Second)
	c.Must(cmp.Or(lab.Equal(c.Record().Term, term), lab.Equal(c.Streaks(primary.Name, began), 1)))

	// An agent that starts by dialling a dead server can take longer than the lease. Its allocations must outlive that.
	c.NomadLeader().PowerOff()
	c.awaitRenewals(4 * time.Second)
	restartAgent()
	primary = c.AwaitSettled()
	allocations, _, err := c.Nomad.Jobs().Allocations(c.Name, true, nil)
	c.Must(cmp.Or(err, lab.Equal(len(allocations), 2)))
	c.Must(lab.Equal(allocations[0].ClientStatus+" "+allocations[1].ClientStatus, "running running"))
	c.MustHaveAll()

	c.NomadLeader().PowerOff()
	c.Await("no primary", func() error {
		return lab.Equal(c.FirstAck(primary.Name, time.Now().Add(-3*time.Second)).IsZero(), true)
	})
	for _, server := range c.Servers {
		if !server.On() {
			server.PowerOn()
		}
	}
	c.AwaitSettled()
	c.MustHaveAll()
}

func TestASingleWriterRunsOnceInASplitBrain(t *testing.T) {
	t.Parallel()
	const port = 8085
	l := lab.Start(t, lab.Config{Steering: true, NoConsul: true})
	c := &database.Cluster{Lab: l, Kind: database.Kind{Name: "writer"}}
	l.AllowLease("writer")
	l.Run("single-writer")
	var holder *lab.Host
	c.AwaitLease("a holder and a standby", func(lease inspect.Lease, _ inspect.Status) error {
		holder = l.Holder()
		return cmp.Or(lab.Equal(lease.Holder, holder.Name), lab.Equal(len(lease.InStep), 1))
	})
	rival := c.Other(holder)
	rival.CutVRRP()
	for _, hasVIP := range []bool{true, false} {
		l.Await(fmt.Sprint("the other host to have the VIP: ", hasVIP), func() error {
			l.Must(cmp.Or(lab.Equal(rival.Listens(port), false), lab.Equal(holder.Listens(port), true)))
			return lab.Equal(rival.Has(lab.VIP), hasVIP)
		})
	}
	l.AwaitServing(port, holder)

	holder.Drop("ip saddr != " + l.Switch.IP + " ip daddr != " + l.Switch.IP)
	holder.Signal(supervisor, syscall.SIGSTOP)
	l.Await("the other host to run it", func() error { return lab.Equal(rival.Listens(port), true) })
	l.Must(lab.Equal(holder.Listens(port), false))
}

func TestALeaseThatCannotWorkFailsOnEveryHost(t *testing.T) {
	t.Parallel()
	l := lab.Start(t, lab.Config{NoConsul: true, NoWatcher: true})
	hooks := `"-promote", "sh -c :", "-demote", "sh -c :", "-ready", "sh -c :", "-state-dir", "/proc/state"`
	for name, mistake := range map[string]struct{ old, replacement, says string }{
		"no-policy":   {"", "", `path "nomad-vip/leases/no-policy/web/writer" { capabilities = ["read", "write"] } } } in a file, and run: nomad acl policy apply`},
		"no-identity": {"file = true", "", "add identity { file = true }"},
		"no-state":    {`"-lease=15s"`, hooks, `-state-dir "/proc/state" cannot be used`},
	} {
		job := l.Parse(strings.Replace(l.File("examples/jobs/single-writer.nomad.hcl"), mistake.old, mistake.replacement, 1))
		job.ID, job.Name, job.TaskGroups[0].Networks = &name, &name, []*nomad.NetworkResource{{DynamicPorts: []nomad.Port{{Label: "http"}}}}
		job.TaskGroups[0].RestartPolicy.Attempts, job.TaskGroups[0].ReschedulePolicy.Delay = new(0), new(time.Hour)
		l.Submit(job)
		for _, h := range l.Clients {
			h.AwaitEvent(name, "writer", "Exit Code: 1")
			allocations, err := l.Allocations(name)
			l.Must(err)
			i := slices.IndexFunc(allocations, func(a *nomad.AllocationListStub) bool { return a.NodeName == h.Name })
			log := h.Sh("cat /opt/nomad/data/alloc/" + allocations[i].ID + "/alloc/logs/writer.stderr.* | grep -v 'not steering'")
			l.Must(cmp.Or(lab.Contains(log, mistake.says), lab.Equal(strings.Count(log, "\n"), 1)))
		}
	}
}
