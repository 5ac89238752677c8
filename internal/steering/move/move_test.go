package move

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/remote"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

// cluster is three fit hosts, of which n1 holds web.
type cluster struct {
	hosts            []*host
	requests, forced []string
	// obey is what the hosts do about a request.
	obey      func(nodeID string)
	obeyForce func()
	paused    bool
}

// runs gives the host a copy of the job db, which has a lease.
func (h *host) runs(reason verdict.Reason, state hostreport.LeaseState) {
	h.Report.Allocations = []hostreport.Allocation{{
		ID: "db-on-" + h.Name, Namespace: "default", Job: "db", Group: "db", Reason: reason, Runs: []hostreport.Run{{VIP: "web", Lease: "path", LeaseState: state}},
	}}
}

func newCluster() *cluster {
	c := &cluster{}
	for _, name := range []string{"n1", "n2", "n3"} {
		h := &host{declares: true, holds: name == "n1", Standing: vip.Standing{Keepalived: vip.KeepalivedRunning, Steering: vip.SteeringFit}}
		h.declared = viptest.MustParse("web=::1")[0]
		h.ID, h.Name, h.Ready, h.Eligible = name+"000000-id", name, true, true
		h.Driver, h.Report = &api.DriverInfo{Healthy: true}, &hostreport.Report{Advised: true}
		c.hosts = append(c.hosts, h)
	}
	c.obey = func(nodeID string) {
		for _, h := range c.hosts {
			if h.holds, h.Steering = h.ID == nodeID || nodeID == "" && h.holds, vip.SteeringFit; h.ID == nodeID {
				h.Steering = vip.SteeringChosen
			}
		}
	}
	return c
}

// Nodes gives attributes that never catch up, so only the variables can show a move.
func (c *cluster) Nodes(context.Context, remote.Block) (nodes []nomad.Node, _ uint64, _ error) {
	for _, h := range c.hosts {
		n := nomad.Node{Node: h.Node.Node, Driver: &api.DriverInfo{Healthy: h.Driver.Healthy}}
		if h.declares {
			n.Declared = []vip.VIP{h.declared}
		}
		n.Driver.Attributes = map[string]string{hostreport.Attribute: hostreport.Report{}.Encode()}
		nodes = append(nodes, n)
	}
	return nodes, 0, nil
}

func (c *cluster) reports(context.Context, remote.Block) (nomad.Reports, uint64, error) {
	reports := nomad.Reports{}
	for _, h := range c.hosts {
		if reports[h.ID] = "garbled"; h.Report != nil {
			vips := map[string]hostreport.VIP{"web": {Held: h.holds, Standing: h.Standing, Fitness: h.candidacy.Fitness}}
			reports[h.ID] = hostreport.Report{Serial: 1, Advised: h.Report.Advised, VIPs: vips, Allocations: h.Report.Allocations}.Encode()
		}
	}
	return reports, 0, nil
}

func (c *cluster) MoveRequests(context.Context, string, remote.Block) (map[string]nomad.MoveRequest, uint64, error) {
	return map[string]nomad.MoveRequest{"web": {Serial: uint64(len(c.requests)), Paused: c.paused}}, 0, nil
}

func (c *cluster) RequestMove(_ context.Context, _, _, nodeID string, _ uint64) (uint64, error) {
	c.requests = append(c.requests, nodeID)
	serial := uint64(len(c.requests))
	c.obey(nodeID)
	return serial, nil
}

// SetPaused is heard by the hosts that have a watcher.
func (c *cluster) SetPaused(_ context.Context, _, _ string, paused bool) error {
	c.paused = paused
	for _, h := range c.hosts {
		if h.Report.Advised {
			h.Paused = paused
		}
	}
	return nil
}

func (c *cluster) ForceLease(_ context.Context, _, _, allocation string) (time.Duration, error) {
	if c.forced = append(c.forced, allocation); allocation != "" {
		c.obeyForce()
	}
	return 15 * time.Second, nil
}

func TestAMoveThatCannotWorkChangesNothing(t *testing.T) {
	for want, change := range map[string]func(n1, n2 *host){
		`no node "n2": the candidates are n1, n3, other`:                  func(_, n2 *host) { n2.Name = "other" },
		`2 nodes are called "n2"`:                                         func(n1, _ *host) { n1.Name = "n2" },
		"n2 cannot take it: it is down":                                   func(_, n2 *host) { n2.Ready = false },
		"n2 cannot take it: it does not declare":                          func(_, n2 *host) { n2.declares = false },
		"n2 cannot take it: it is draining":                               func(_, n2 *host) { n2.Eligible = false },
		"n2 cannot take it: keepalived is not running":                    func(_, n2 *host) { n2.Keepalived = vip.KeepalivedStopped },
		"n2 cannot take it: its keepalived is in FAULT":                   func(_, n2 *host) { n2.Keepalived = vip.KeepalivedFault },
		"has crashed or is stopping":                                      func(_, n2 *host) { n2.Steering = vip.SteeringFailing },
		"keeps failing":                                                   func(_, n2 *host) { n2.Steering = vip.SteeringBroken },
		"lacks a ready copy":                                              func(_, n2 *host) { n2.Steering = vip.SteeringNoOpinion },
		"n2 cannot take it: steering is off":                              func(_, n2 *host) { n2.Steering = vip.SteeringOff },
		"n2 cannot take it: its plugin is not running":                    func(_, n2 *host) { n2.Driver.Healthy = false },
		"n1 cannot give it up: its keepalived does not track":             func(n1, _ *host) { n1.Steering = vip.SteeringUntracked },
		"n2 cannot take it: in its Nomad variable, its report is garbled": func(_, n2 *host) { n2.Report = nil },
		"n2 cannot take it: the disk is full":                             func(_, n2 *host) { n2.Problem = "the disk is full" },
		"n1 cannot give it up: the disk is full":                          func(n1, _ *host) { n1.Steering, n1.Problem = vip.SteeringAvoided, "the disk is full" },
		"its copy of db is not in step; -force":                           func(_, n2 *host) { n2.runs(verdict.OutOfStep, hostreport.LeaseBehind) },
		"steering is paused on n1: run `nomad-vip resume web`":            func(n1, _ *host) { n1.Paused = true },
		"n1, which cannot be resumed now: that takes a watcher":           func(n1, _ *host) { n1.Paused, n1.Report.Advised = true, false },
		"n1 cannot give it up: no watcher":                                func(n1, _ *host) { n1.Report.Advised = false },
	} {
		c := newCluster()
		change(c.hosts[0], c.hosts[1])
		_, err := Mover{Cluster: c, Reports: c.reports, VIP: "web"}.To(t.Context(), "n2")
		if !errors.As(err, new(Refusal)) || !strings.Contains(err.Error(), want) || len(c.requests) > 0 {
			t.Errorf("got %v after %q, want %s", err, c.requests, want)
		}
	}
}

func TestMoveSaysWhatHappened(t *testing.T) {
	for name, c := range map[string]struct {
		vip, node, want string
		requests        int
		change          func(*cluster)
	}{
		"by name":        {"web", "n2", "web has moved from n1 to n2, and stays there", 1, nil},
		"by ID":          {"web", "n3000000", "web has moved from n1 to n3", 1, nil},
		"to the holder":  {"web", "n1", "web is on n1, and stays there", 1, nil},
		"clear":          {"web", "", "web is no longer kept on a node", 1, nil},
		"an unknown VIP": {"db", "n2", `no node declares VIP "db": the declared names are web`, 0, nil},
		"with no run job": {"web", "n2", "web has moved", 1, func(c *cluster) {
			for _, h := range c.hosts {
				h.Steering = vip.SteeringNoOpinion
			}
		}},
		"beside another site": {"web", "n2", "web has moved from n1 to n2", 1, func(c *cluster) {
			other, obey := c.hosts[2], c.obey
			other.declared, other.holds = viptest.MustParse("web=::2")[0], true
			c.obey = func(nodeID string) { obey(nodeID); other.holds = true }
		}},
		"unheard":               {"web", "n2", "the request is withdrawn; it is on n1", 2, func(c *cluster) { c.obey = func(string) {} }},
		"a -promote that fails": {"web", "n2", "did not take and keep it", 2, func(c *cluster) { c.hosts[1].runs(verdict.Starting, hostreport.LeaseHeld) }},
		"a failed -release": {"web", "n2", "n1 keeps it, since a job's -release failed", 2, func(c *cluster) {
			c.obey = func(string) { c.hosts[0].candidacy.Fitness.Refused = time.Now() }
		}},
		"superseded": {"web", "n2", "another request", 2, func(c *cluster) { c.obey = func(string) { c.requests = append(c.requests, "n3") } }},
	} {
		synctest.Test(t, func(t *testing.T) {
			cluster := newCluster()
			if c.change != nil {
				c.change(cluster)
			}
			mover := Mover{Cluster: cluster, Reports: cluster.reports, VIP: c.vip}
			do := func() (string, error) { return mover.To(t.Context(), c.node) }
			if c.node == "" {
				do = func() (string, error) { return mover.Clear(t.Context()) }
			}
			if got := fmt.Sprint(do()); !strings.Contains(got, c.want) || len(cluster.requests) != c.requests {
				t.Errorf("%s: got %s after %q", name, got, cluster.requests)
			}
		})
	}
}

func TestForceNeverOutlastsTheCommand(t *testing.T) {
	for want, works := range map[string]bool{"its copy of db is the primary, though": true, "so -force is withdrawn": false} {
		synctest.Test(t, func(t *testing.T) {
			c := newCluster()
			n2 := c.hosts[1]
			n2.runs(verdict.OutOfStep, hostreport.LeaseBehind)
			obey := c.obey
			c.obey = func(nodeID string) { obey(nodeID); n2.runs(verdict.Active, hostreport.LeaseHeld) }
			c.obeyForce = func() {
				if works {
					n2.runs(verdict.Ready, hostreport.LeaseInStep)
				}
			}
			result, err := Mover{Cluster: c, Reports: c.reports, VIP: "web"}.Force(t.Context(), "n2")
			if !strings.Contains(fmt.Sprint(result, err), want) || (err == nil) != works || n2.holds != works || fmt.Sprintf("%q", c.forced) != `["db-on-n2" ""]` {
				t.Errorf("got %q and %v after forcing %q, want %s", result, err, c.forced, want)
			}
		})
	}
}

func TestAMoveWithNoNodeGoesByKeepalivedsOrder(t *testing.T) {
	for name, c := range map[string]struct {
		change func(n1, n2, n3 *host)
		want   string
	}{
		"by priority":       {func(n1, n2, n3 *host) { n1.Priority, n2.Priority, n3.Priority = 102, 98, 100 }, "from n1 to n3"},
		"by the track file": {func(_, n2, n3 *host) { n2.Priority, n3.Priority, n3.candidacy.Fitness.Value = 100, 98, 1 }, "from n1 to n3"},
		"past one that is behind": {func(_, n2, n3 *host) {
			n2.Priority, n3.Priority = 100, 98
			n2.runs(verdict.OutOfStep, hostreport.LeaseBehind)
		}, "from n1 to n3"},
		"none is ready": {func(_, n2, n3 *host) { n2.Ready, n3.Eligible = false, false }, "no other host is ready to take it: n2 (it is down), n3 (it is draining"},
		"alone":         {func(_, n2, n3 *host) { n2.declares, n3.declares = false, false }, "no other node declares it"},
		"a split brain": {func(_, n2, _ *host) { n2.holds = true }, "2 nodes hold it"},
	} {
		cluster := newCluster()
		c.change(cluster.hosts[0], cluster.hosts[1], cluster.hosts[2])
		if got := fmt.Sprint(Mover{Cluster: cluster, Reports: cluster.reports, VIP: "web"}.Away(t.Context())); !strings.Contains(got, c.want) {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestPauseAndResumeWaitForEveryHostThatSteers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster()
		mover := Mover{Cluster: c, Reports: c.reports, VIP: "web"}
		expect := func(do func(context.Context) (string, error), want string) {
			t.Helper()
			if _, err := do(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
		expect(mover.Pause, "<nil>")
		c.hosts[1].Report.Advised = false
		began := time.Now()
		if expect(mover.Resume, "n2 has not heard of it"); time.Since(began) > 0 {
			t.Error("it has waited for a host that has no watcher")
		}
		c.hosts[1].Ready = false
		expect(mover.Resume, "<nil>")
		c.hosts[0].Steering, c.hosts[2].Steering = vip.SteeringOff, vip.SteeringUntracked
		expect(mover.Pause, "nothing to pause")
	})
}
