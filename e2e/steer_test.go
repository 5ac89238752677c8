//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// steered is a lab in which steering is on.
type steered struct {
	*lab.Steered
	preempt bool
}

func startSteered(t *testing.T, config lab.Config, preempt bool) *steered {
	t.Parallel()
	return &steered{lab.StartSteered(t, config), preempt}
}

func (s *steered) submitEverywhere() { s.Submit(s.SteeredJob(fmt.Sprint("count = ", len(s.Clients)))) }

// awaitAllFit returns the holder once every host is fit, the servers know it, and keepalived's order holds.
func (s *steered) awaitAllFit() *lab.Host {
	s.AwaitRunning("steered", s.Clients...)
	for _, h := range s.Clients {
		h.AwaitTrackValue("web", "1")
	}
	if s.preempt {
		s.AwaitHolder(s.N1)
	}
	for _, h := range s.Clients {
		h.AwaitSteering("web", vip.SteeringFit)
	}
	holder := s.Holder()
	s.AwaitServing(lab.SteeredPort, holder)
	return holder
}

// expectHandover fails unless do makes the holder hand over for this cause, and another host serves.
func (s *steered) expectHandover(from *lab.Host, cause vip.Cause, port int, do func()) {
	handovers := func() int {
		return len(regexp.MustCompile(`vip left this node: .*cause=`+string(cause)).FindAllString(from.Log("nomad"), -1))
	}
	before := handovers()
	served := make(chan struct{})
	defer close(served)
	var elsewhere atomic.Bool
	go func() {
		for !elsewhere.Load() {
			select {
			case <-served:
				return
			case <-time.After(10 * time.Millisecond):
				answer := s.Probe(port, 100*time.Millisecond)
				elsewhere.Store(answer != "" && answer != from.Name)
			}
		}
	}()
	do()
	s.Await(fmt.Sprintf("%s to hand over for %s", from, cause), func() error {
		return cmp.Or(lab.Equal(handovers() > before, true), lab.Equal(elsewhere.Load(), true))
	})
}

// playEveryRow goes through the table in docs/steering.md. check is called whenever the VIP has settled.
func (s *steered) playEveryRow(check func(holder *lab.Host)) {
	settle := func() *lab.Host {
		holder := s.awaitAllFit()
		check(holder)
		return holder
	}

	// The holder is not fit, and another host is.
	s.Submit(s.SteeredJob(fmt.Sprint("count = ", len(s.Clients)-1, "\n") + lab.Constraint("${node.unique.name}", "!=", "n1")))
	s.Await("the VIP to leave n1", func() error { return lab.Equal(s.N1.Has(lab.VIP), false) })
	s.AwaitServing(lab.SteeredPort, s.Holder())
	s.N1.AwaitTrackValue("web", "0") // a sync group's FAULT lasts until its last address has gone
	s.submitEverywhere()
	holder := settle()

	s.expectHandover(holder, vip.CauseCrash, lab.SteeredPort, func() { holder.End(lab.SteeredProgram, syscall.SIGKILL) })
	holder = settle()

	s.expectHandover(holder, vip.CauseUpdate, lab.SteeredPort, s.submitEverywhere)
	holder = settle()

	s.expectHandover(holder, vip.CauseDrain, lab.SteeredPort, func() { holder.SetEligible(false) })
	holder.AwaitTrackValue("web", "-1")
	s.MustMove("web "+holder.Name, 2, "draining or ineligible")
	holder.SetEligible(true)
	holder = settle()

	// The target is the last that keepalived would pick.
	others := slices.DeleteFunc(slices.Clone(s.Clients), func(h *lab.Host) bool { return h == holder })
	target := others[len(others)-1]
	s.expectHandover(holder, vip.CauseRequest, lab.SteeredPort, func() {
		s.MustMove("web "+target.Name, 0, fmt.Sprintf("web has moved from %s to %s", holder, target))
	})
	s.Must(cmp.Or(lab.Equal(s.Holder(), target), lab.Equal(target.TrackValue("web"), "2")))
	check(target)
	s.MustMove("-clear web", 0, "no longer kept")
	if holder = settle(); !s.preempt {
		s.Must(lab.Equal(holder, target))
	}
}

func TestCoreSteeringOfTwoVIPsOnTwoHostsThatPreempt(t *testing.T) {
	conf := lab.SteeredInstance("web", 51, lab.VIP+"/24", true) + lab.SteeredInstance("db", 52, lab.OtherVIP+"/24", true)
	s := startSteered(t, lab.Config{Keepalived: conf}, true)
	s.playEveryRow(func(*lab.Host) {
		s.Await("db on n1", func() error { return lab.Equal(s.N1.Has(lab.OtherVIP), true) })
		s.Must(lab.Equal(s.N1.TrackValue("db"), "0"))
	})

	// No job steers db, yet it leaves a node that is ineligible.
	s.N1.SetEligible(false)
	s.Await("db on n2", func() error { return lab.Equal(s.N2.Has(lab.OtherVIP), true) })

	// Turned off, steering leaves keepalived as it was.
	s.N1.Write(lab.ClientConf, lab.ForThisNomad(s.File("examples/nomad/client.hcl")))
	s.N1.End(lab.NomadAgent, syscall.SIGINT)
	s.N1.StartNomad()
	s.N1.AwaitTrackValue("web", "0")
	s.N1.AwaitTrackValue("db", "0")
	s.Await("run to say so", func() error {
		return lab.Contains(s.N1.Try("cat /opt/nomad/data/alloc/*/alloc/logs/t.stderr.0").Stdout, "not steering: steering is off on this node")
	})
}

func TestSteeringOfASyncGroupOnThreeHostsThatDoNotPreempt(t *testing.T) {
	conf := "vrrp_sync_group both {\ngroup {\nweb\ndb\n}\nsync_group_tracking_weight\n}\n" +
		lab.SteeredInstance("web", 51, lab.VIP+"/24", false) + lab.SteeredInstance("db", 52, lab.OtherVIP+"/24", false)
	s := startSteered(t, lab.Config{Clients: 3, Keepalived: conf}, false)
	s.playEveryRow(func(holder *lab.Host) {
		s.Await("db beside web", func() error {
			return cmp.Or(lab.Equal(holder.Has(lab.OtherVIP), true), lab.Equal(holder.TrackValue("db"), holder.TrackValue("web")))
		})
	})

	// A pause is the whole group's, whichever member is named.
	s.N1.Sh("nomad-vip pause db")
	s.MustMove("web", 2, "steering is paused")
	s.N1.Sh("nomad-vip resume web && nomad-vip move db")
}

func TestABrokenProgramDoesNotSendTheVIPRound(t *testing.T) {
	s := startSteered(t, lab.Config{Clients: 3}, false)
	s.submitEverywhere()
	holder := s.awaitAllFit()

	// It works only on the host that keepalived would pick last.
	last := map[bool]*lab.Host{true: s.N2, false: s.Clients[2]}[holder == s.Clients[2]]
	for _, h := range s.Clients {
		if h != last {
			h.Write(lab.Broken, "")
		}
	}
	holder.End(lab.SteeredProgram, syscall.SIGKILL)
	s.AwaitServing(lab.SteeredPort, last)

	// Broken everywhere, it stays where a job that follows the VIP serves.
	s.Submit(s.Idler("follower", onHolder, "", ""))
	last.AwaitReason("follower", "in_place")
	last.Write(lab.Broken, "")
	last.End(lab.SteeredProgram, syscall.SIGKILL)
	for _, h := range s.Clients {
		h.AwaitSteering("web", vip.SteeringBroken)
	}
	s.Await("the follower to serve on the holder", func() error { return s.Placed("follower", s.Holder()) })
	holder, arrivals := s.Holder(), s.Arrivals.Load()
	crashes := holder.AwaitTask("steered", "t", "pending").Restarts
	s.Await("the program to crash again and again", func() error {
		state, err := holder.Task("steered", "t")
		if err != nil {
			return err
		}
		return lab.Equal(state.Restarts >= crashes+10, true)
	})
	s.Must(cmp.Or(lab.Equal(s.Holder(), holder), lab.Equal(s.Arrivals.Load(), arrivals), lab.Equal(s.N1.Try("nomad-vip status").Code, 2)))

	// Mended and restarted, a copy is trusted again.
	mended := s.Clients[(slices.Index(s.Clients, holder)+1)%3]
	allocations, err := s.Allocations("steered")
	s.Must(err)
	mended.Sh("rm " + lab.Broken + " && nomad alloc restart " + allocations[slices.IndexFunc(allocations, func(a *nomad.AllocationListStub) bool {
		return a.NodeName == mended.Name
	})].ID)
	s.AwaitServing(lab.SteeredPort, mended)
}

func TestCoreTheShippedJobSurvivesKillsMovesAndDrains(t *testing.T) {
	s := startSteered(t, lab.Config{Clients: 3}, false)
	n3 := s.Clients[2]
	s.Submit(s.Example("run", "candidates=3"))
	s.SettleOn(s.N1)
	arrivals := s.Arrivals.Load()

	token := func(name, rules string) string {
		_, err := s.Nomad.ACLPolicies().Upsert(&nomad.ACLPolicy{Name: name, Rules: rules}, nil)
		s.Must(err)
		token, _, err := s.Nomad.ACLTokens().Create(&nomad.ACLToken{Type: "client", Policies: []string{name}}, nil)
		s.Must(err)
		return "NOMAD_TOKEN=" + token.SecretID + " nomad-vip move "
	}
	refused := s.N1.Try(token("reader", "node { policy = \"read\" }\nnamespace \"*\" { policy = \"read\" }") + "web n2")
	s.Must(cmp.Or(lab.Contains(refused.Stderr, "denied permission", "nomad/jobs/nomad-vip/watcher"), lab.Equal(refused.Code, 1)))
	s.MustMove("web n9", 2, `no node "n9"`, "n1, n2, n3")
	s.MustMove("wbe n2", 2, "the declared names are web")
	s.Must(lab.Equal(s.Arrivals.Load(), arrivals))

	// Of two moves at once, one stands.
	mover := token("mover", s.File("jobs/move.policy.hcl"))
	var moves sync.WaitGroup
	var results [2]lab.Result
	for i, to := range []string{"n2", "n3"} {
		moves.Go(func() { results[i] = s.N1.Try(mover + "web " + to) })
	}
	moves.Wait()
	holder := map[bool]*lab.Host{true: s.N2, false: n3}[results[0].Code == 0]
	s.Must(cmp.Or(lab.Equal(results[0].Code+results[1].Code, 2), lab.Equal(s.Holder(), holder)))

	s.Must(lab.Contains(s.N1.Sh(strings.Replace(mover, " move ", " history ", 1)+"| tail -1"), " "+holder.Name+" ", "request"))

	arrivals = s.Arrivals.Load()
	holder.End(lab.Plugin, syscall.SIGKILL)
	holder.End(lab.Watcher, syscall.SIGKILL)
	holder.AwaitWatcher()
	holder.End(lab.NomadAgent, syscall.SIGINT)
	holder.StartNomad()
	s.Await("the agent to answer", func() error { return lab.Equal(holder.Try("nomad node meta read").Code, 0) })
	lab.AwaitCaughtUp(holder)
	holder.AwaitSteering("web", vip.SteeringChosen)
	s.Must(cmp.Or(lab.Equal(s.Arrivals.Load(), arrivals), lab.Equal(holder.TrackValue("web"), "2")))

	// No spare node exists. The command returns when the drain is complete.
	const drain = "nomad node drain -self -enable -yes"
	s.expectHandover(holder, vip.CauseDrain, ingressPort, func() { holder.Sh(drain) })
	s.AwaitServing(ingressPort, s.N1)
	backup := map[bool]*lab.Host{true: n3, false: s.N2}[holder == s.N2]
	arrivals = s.Arrivals.Load()
	backup.Sh(drain)
	s.AwaitRunning("ingress", s.N1)
	s.Must(lab.Equal(s.Arrivals.Load(), arrivals))
}

// Nomad does not restart a task while it cannot deregister that task's own service.
func TestTheShippedJobOutlivesACrashOnEachHostWithNoServer(t *testing.T) {
	s := startSteered(t, lab.Config{}, false)
	s.Run("run")
	s.SettleOn(s.N1)
	lab.AwaitCaughtUp(s.Clients...)
	s.Servers[0].PowerOff()
	s.Patience = 20 * time.Second // Nomad gives up on the servers after 40 s
	for _, pair := range [][2]*lab.Host{{s.N1, s.N2}, {s.N2, s.N1}} {
		from, to := pair[0], pair[1]
		s.AwaitServing(ingressPort, from)
		to.AwaitTrackValue("web", "1")
		from.End(exampleHAProxy, syscall.SIGKILL)
		s.AwaitServing(ingressPort, to)
	}
}

func TestAHostLeavesFAULTThoughItsPluginDiesInAHandover(t *testing.T) {
	s := startSteered(t, lab.Config{}, false)
	s.submitEverywhere()
	s.SettleOn(s.N1)
	plugin := s.N1.PID(lab.Plugin)

	// With keepalived frozen the address stays, and so the handover lasts.
	s.N1.End(lab.NomadAgent, syscall.SIGKILL)
	s.N1.Signal(lab.Keepalived, syscall.SIGSTOP)
	s.N1.Signal(lab.SteeredProgram, syscall.SIGKILL)
	s.N1.AwaitTrackValue("web", "-254")
	s.Must(syscall.Kill(plugin, syscall.SIGKILL))
	s.N1.Signal(lab.Keepalived, syscall.SIGCONT)
	s.N1.AwaitTrackValue("web", "0")
	s.AwaitServing(lab.SteeredPort, s.N2)
	s.N2.End(lab.Keepalived, syscall.SIGTERM)
	s.AwaitHolder(s.N1)
}
