package status

import (
	"slices"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/report/reporttest"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func ago(seconds time.Duration) time.Time { return reporttest.Now.Add(-seconds * time.Second) }

func moved(c *snapshot.Cluster, from, to int, at time.Time) {
	reporttest.Moved(c, from, to, at, vip.CauseFault)
}

func TestAnOutageCountsFromTheFirstMove(t *testing.T) {
	// Each history ends with the VIP on n1, where it has just arrived.
	for name, c := range map[string]struct {
		history func(*snapshot.Cluster)
		want    verdict.Progress
	}{
		"one move": {func(c *snapshot.Cluster) {
			moved(c, 0, 1, reporttest.LongAgo)
			moved(c, 1, 0, ago(5))
		}, verdict.Moving},
		"one move that only Consul knows of": {func(c *snapshot.Cluster) {
			moved(c, 0, 1, reporttest.LongAgo)
			reporttest.Claim(c, "n1", ago(5))
		}, verdict.Moving},
		"two moves with time to serve between": {func(c *snapshot.Cluster) {
			moved(c, 0, 1, ago(40))
			moved(c, 1, 0, ago(5))
		}, verdict.Moving},
		"two moves that began just now": {func(c *snapshot.Cluster) {
			moved(c, 0, 1, ago(15))
			moved(c, 1, 0, ago(5))
		}, verdict.Moving},
		"two moves that began too long ago": {func(c *snapshot.Cluster) {
			moved(c, 0, 1, ago(28))
			moved(c, 1, 0, ago(5))
		}, verdict.Stuck},
		"a long time with no holder": {func(c *snapshot.Cluster) {
			moved(c, 0, 1, reporttest.LongAgo)
			moved(c, 1, 0, ago(5))
			reporttest.Stand(c, 1, func(s *vip.Standing) { s.Left = ago(300) })
		}, verdict.Stuck},
	} {
		for way, allocate := range map[string]func(*snapshot.Cluster){
			"follow": func(c *snapshot.Cluster) { reporttest.Allocate(c, reporttest.Follower(), "n1", ago(1), "pending") },
			"standby": func(c *snapshot.Cluster) {
				reporttest.Allocate(c, reporttest.Standby(), "n1", ago(1), "dead", "pending")
			},
		} {
			cluster := reporttest.Candidates(2)
			c.history(&cluster)
			allocate(&cluster)
			if got := Judge(cluster).Jobs; len(got) != 1 || got[0].State != c.want {
				t.Errorf("after %s, the %s job is %+v, want %s", name, way, got, c.want)
			}
		}
	}
}

func TestAJobThatServedBetweenTwoMovesGetsItsTimeAgain(t *testing.T) {
	// The VIP came to n2 28 s ago, and went back to n1 5 s ago. The allocation on n2 has been stopped.
	for name, c := range map[string]struct {
		onN2 model.TaskState
		want verdict.Progress
	}{
		"still runs":                   {model.TaskState{State: "running", Started: ago(18), At: ago(2)}, verdict.Moving},
		"ran until the VIP left":       {model.TaskState{State: "dead", Started: ago(18), At: ago(2)}, verdict.Moving},
		"gave way before the takeover": {model.TaskState{State: "dead", Started: ago(18), At: ago(6)}, verdict.Moving},
		"ended before the VIP did":     {model.TaskState{State: "dead", Started: ago(18), At: ago(17)}, verdict.Stuck},
		"started too late":             {model.TaskState{State: "dead", Started: ago(4), At: ago(2)}, verdict.Stuck},
		"was restarted since":          {model.TaskState{State: "pending", Started: ago(27), At: ago(4)}, verdict.Moving},
		"last ran in an earlier stay":  {model.TaskState{State: "pending", Started: ago(90), At: ago(4)}, verdict.Stuck},
		"never started":                {model.TaskState{State: "dead", At: ago(2)}, verdict.Stuck},
	} {
		for known, moveBack := range map[string]func(*snapshot.Cluster){
			"Nomad":       func(c *snapshot.Cluster) { moved(c, 1, 0, ago(5)) },
			"only Consul": func(c *snapshot.Cluster) { reporttest.Claim(c, "n1", ago(5)) },
		} {
			for g, states := range map[*nomad.Group][]string{new(reporttest.Follower()): {"pending"}, new(reporttest.Standby()): {"dead", "pending"}} {
				cluster := reporttest.Candidates(2)
				moved(&cluster, 0, 1, ago(28))
				moveBack(&cluster)
				reporttest.Allocate(&cluster, *g, "n2", ago(2))
				cluster.Allocations[0].Live, cluster.Allocations[0].Tasks["main"] = false, c.onN2
				reporttest.Allocate(&cluster, *g, "n1", ago(1), states...)
				got := Judge(cluster).Jobs
				if i := slices.IndexFunc(got, func(p Placement) bool { return p.Node == "n1" }); i < 0 || got[i].State != c.want {
					t.Errorf("when %s knows of the move, and the task on n2 %s, the job is %+v, want %s", known, name, got, c.want)
				}
			}
		}
	}
}

func TestALongStayInWhichAJobNeverRanEndsNoOutage(t *testing.T) {
	// The VIP was on n2 from 50 s ago until 17 s ago, and is on n3. The job had run on n1.
	ranOnN1 := model.TaskState{State: "running", Started: ago(200), At: ago(200)}
	for name, c := range map[string]struct {
		tasks map[string]model.TaskState
		want  verdict.Progress
	}{
		"never started on n2":      {map[string]model.TaskState{"n1": ranOnN1, "n2": {State: "pending", At: ago(21)}}, verdict.Stuck},
		"started on n2 too late":   {map[string]model.TaskState{"n1": ranOnN1, "n2": {State: "running", Started: ago(16), At: ago(16)}}, verdict.Stuck},
		"last ran on n2 before":    {map[string]model.TaskState{"n2": {State: "dead", Started: ago(400), At: ago(300)}}, verdict.Stuck},
		"was never placed on n2":   {map[string]model.TaskState{"n1": ranOnN1}, verdict.Stuck},
		"ran on n2 to the end":     {map[string]model.TaskState{"n1": ranOnN1, "n2": {State: "dead", Started: ago(40), At: ago(8)}}, verdict.Moving},
		"was being updated on n2":  {map[string]model.TaskState{"n1": ranOnN1, "n2": {State: "dead", Started: ago(40), At: ago(23)}}, verdict.Moving},
		"has only just been added": {map[string]model.TaskState{"n2": {State: "pending", At: ago(19)}}, verdict.Moving},
	} {
		for g, states := range map[*nomad.Group][]string{new(reporttest.Follower()): {"pending"}, new(reporttest.Standby()): {"dead", "pending"}} {
			cluster := reporttest.Candidates(3)
			moved(&cluster, 0, 1, ago(50))
			moved(&cluster, 1, 2, ago(17))
			for node, state := range c.tasks {
				reporttest.Allocate(&cluster, *g, node, state.At)
				ended := &cluster.Allocations[len(cluster.Allocations)-1]
				ended.Live, ended.Tasks["main"] = false, state
			}
			reporttest.Allocate(&cluster, *g, "n3", ago(1), states...)
			got := Judge(cluster).Jobs
			if i := slices.IndexFunc(got, func(p Placement) bool { return p.Node == "n3" }); i < 0 || got[i].State != c.want {
				t.Errorf("a job that %s is %+v, want %s", name, got, c.want)
			}
		}
	}
}

func TestAStayIsMissedOnlyByAJobThatIsKnownToHaveNeededIt(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*cluster)
		group  nomad.Group
		want   bool
	}{
		"it follows the VIP":       {func(*cluster) {}, reporttest.Follower(), true},
		"it follows the only VIP":  {func(*cluster) {}, reporttest.Constrained("${attr.vip.held}", "=", "true"), true},
		"it follows one of two":    {func(c *cluster) { c.byVIP["db"] = nil }, reporttest.Follower(), true},
		"it follows the other VIP": {func(c *cluster) { c.byVIP["db"] = nil }, reporttest.Constrained("${attr.vip.db.held}", "=", "true"), false},
		"the last holder is down":  {func(c *cluster) { c.byVIP["web"][1].node.Ready = false }, reporttest.Follower(), false},
	} {
		read := reporttest.Candidates(3)
		moved(&read, 0, 1, ago(50))
		moved(&read, 1, 2, ago(17))
		reporttest.Allocate(&read, c.group, "n1", ago(200), "running")
		cluster := newCluster(read)
		c.change(&cluster)
		if got := cluster.missedLastStay(c.group.Group, cluster.byVIP["web"]); got != c.want {
			t.Errorf("when %s, missedLastStay is %t", name, got)
		}
	}
}

func TestServingInAnEarlierStayOnTheHolderExcusesNoOutage(t *testing.T) {
	// The VIP left n1 34 s ago, and only Consul knows that it is back.
	cluster := reporttest.Candidates(2)
	moved(&cluster, 1, 0, ago(200))
	moved(&cluster, 0, 1, ago(34))
	reporttest.Stand(&cluster, 1, func(s *vip.Standing) { s.Left = ago(10) })
	reporttest.Claim(&cluster, "n1", ago(7))
	reporttest.Allocate(&cluster, reporttest.Follower(), "n1", ago(9))
	cluster.Allocations[0].Live, cluster.Allocations[0].Tasks["main"] = false, model.TaskState{State: "dead", Started: ago(190), At: ago(9)}
	reporttest.Allocate(&cluster, reporttest.Follower(), "n2", ago(6), "running")
	cluster.Allocations[1].Tasks["main"] = model.TaskState{State: "running", Started: ago(6), At: ago(6)}
	got := Judge(cluster).Jobs
	if i := slices.IndexFunc(got, func(p Placement) bool { return p.Node == "n2" }); i < 0 || got[i].State != verdict.Stuck {
		t.Errorf("the job is %+v, want it stuck", got)
	}
}

// The nodes are read before the allocations, so a job can seem to be placed ahead of its VIP.
func TestAnAllocationThatHasJustBeenPlacedIsNotOverdue(t *testing.T) {
	cluster := reporttest.Candidates(2)
	moved(&cluster, 1, 0, reporttest.LongAgo)
	reporttest.Allocate(&cluster, reporttest.Follower(), "n2", ago(0))
	cluster.Allocations[0].Tasks = nil
	if got := Judge(cluster).Jobs; len(got) != 1 || got[0].State != verdict.Moving {
		t.Errorf("the job is %+v, want it moving", got)
	}
}

func TestNoClientWaitsForAJobOnTheBackup(t *testing.T) {
	cluster := reporttest.Candidates(2)
	moved(&cluster, 0, 1, ago(28))
	moved(&cluster, 1, 0, ago(5))
	reporttest.Allocate(&cluster, reporttest.Constrained("${attr.vip.web.held}", "=", "false"), "n2", ago(1), "pending")
	if got := Judge(cluster).Jobs; len(got) != 1 || got[0].State != verdict.Moving {
		t.Errorf("the job is %+v, want it moving", got)
	}
}

func TestAStandbyThatGivesWayBeforeTheServersKnowIsNoOutage(t *testing.T) {
	for started, want := range map[time.Time]verdict.Progress{ago(27): verdict.Moving, ago(90): verdict.Stuck} {
		cluster := reporttest.Candidates(2)
		moved(&cluster, 0, 1, reporttest.LongAgo)
		moved(&cluster, 1, 0, ago(28))
		reporttest.Allocate(&cluster, reporttest.Standby(), "n1", ago(1), "running")
		cluster.Allocations[0].Tasks["main"] = model.TaskState{State: "pending", Started: started, At: ago(1)}
		got := Judge(cluster).Jobs
		if i := slices.IndexFunc(got, func(p Placement) bool { return p.Node == "n1" }); i < 0 || got[i].State != want {
			t.Errorf("last started at %s, the job is %+v, want %s", started, got, want)
		}
	}
}

func TestAStandbyThatGivesWayOnTheFirstHolderIsNoOutage(t *testing.T) {
	// n1 had the VIP before its plugin started, so it tells of no arrival.
	cluster := reporttest.Candidates(2)
	for i := range cluster.Nodes {
		cluster.Nodes[i].Driver.UpdateTime = ago(28)
	}
	reporttest.Allocate(&cluster, reporttest.Standby(), "n1", ago(1), "running")
	cluster.Allocations[0].Tasks["main"] = model.TaskState{State: "pending", Started: ago(10), At: ago(1)}
	got := Judge(cluster).Jobs
	if i := slices.IndexFunc(got, func(p Placement) bool { return p.Node == "n1" }); i < 0 || got[i].State != verdict.Moving {
		t.Errorf("the job is %+v, want it moving", got)
	}
}

func TestAHostThatNoticesItsLossLateExcusesNoOutage(t *testing.T) {
	// The VIP went to n2 30 s ago. The plugin on n1 was frozen until 8 s ago, and the job ran on there.
	cluster := reporttest.Candidates(2)
	moved(&cluster, 0, 1, ago(30))
	reporttest.Stand(&cluster, 0, func(s *vip.Standing) { s.Left = ago(8) })
	reporttest.Allocate(&cluster, reporttest.Follower(), "n1", ago(1))
	cluster.Allocations[0].Live, cluster.Allocations[0].Tasks["main"] = false, model.TaskState{State: "dead", Started: ago(60), At: ago(1)}
	reporttest.Allocate(&cluster, reporttest.Follower(), "n2", ago(1), "pending")
	if got := Judge(cluster).Jobs; len(got) != 1 || got[0].State != verdict.Stuck {
		t.Errorf("the job is %+v, want it stuck", got)
	}
}
