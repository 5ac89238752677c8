package inspect

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/verdict"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// jobCase is a change to a cluster of two candidates, the rows that it gives, and words of its problems, or "" for none.
type jobCase struct {
	change       func(*Snapshot)
	want, detail string
}

func expectRows(t *testing.T, cases map[string]jobCase) {
	t.Helper()
	for name, c := range cases {
		cluster := candidates(2)
		c.change(&cluster)
		s := cluster.Status()
		var rows []string
		for _, p := range s.Jobs {
			rows = append(rows, fmt.Sprintf("%s %s %s", p.Node, p.State, p.Reason))
		}
		if got := strings.Join(rows, "; "); got != c.want || s.OK != (c.detail == "") || !strings.Contains(strings.Join(s.Problems, ""), c.detail) {
			t.Errorf("%s: got %q with the problems %q, want %q with %q", name, got, s.Problems, c.want, c.detail)
		}
	}
}

// leftBehind has a follower on n1, and the VIP on n2.
func leftBehind(at time.Time, more ...func(*Snapshot)) func(*Snapshot) {
	return func(c *Snapshot) {
		everywhere(c, follower(), "n1", "running")
		moved(c, 0, 1, at, vip.CauseFault)
		all(more...)(c)
	}
}

// reports makes a host report a reason. Until then its allocation served.
func reports(i int, reason verdict.Reason, since time.Time) func(*Snapshot) {
	return func(c *Snapshot) { says(c, i, reason, since).Served = since }
}

func runs(run model.Run, more ...func(*Snapshot)) func(*Snapshot) {
	return all(func(c *Snapshot) { everywhere(c, runGroup(run), "n1 n2", "running") }, all(more...))
}

func task(i int, state model.TaskState) func(*Snapshot) {
	return func(c *Snapshot) { c.Allocations[i].Tasks["main"] = state }
}

// unwatched makes the hosts' watchers say nothing, as when they have no share task.
func unwatched(c *Snapshot) {
	for _, n := range c.Nodes {
		n.Report.Watched = false
	}
}

var webRun = model.Run{VIP: "web"}

func TestARowHasTheReasonThatItsHostReports(t *testing.T) {
	waits := reports(1, verdict.Ready, longAgo)
	expectRows(t, map[string]jobCase{
		"active and ready":          {runs(webRun, reports(0, verdict.Active, longAgo), waits), "n1 in place active; n2 in place ready", ""},
		"a -promote just begun":     {runs(webRun, reports(0, verdict.Starting, justNow), waits), "n1 moving starting; n2 in place ready", ""},
		"a -promote that hangs":     {runs(webRun, reports(0, verdict.Starting, ago(26)), waits), "n1 stuck starting; n2 in place ready", "no progress on n1"},
		"a -demote that hangs":      {runs(webRun, reports(0, verdict.Active, longAgo), reports(1, verdict.Starting, ago(26))), "n1 in place active; n2 stuck starting", "no candidate is ready"},
		"a copy keeps crashing":     {runs(webRun, reports(0, verdict.CrashLoop, justNow), waits), "n1 stuck crash_loop; n2 in place ready", "keeps crashing"},
		"a word of a later release": {runs(webRun, reports(0, "later", ago(26)), waits), "n1 stuck later; n2 in place ready", "no progress"},
		"another job has broken the host": {runs(webRun, reports(0, verdict.Active, longAgo), waits, func(c *Snapshot) {
			stand(c, 0, func(s *vip.Standing) { s.Steering = vip.SteeringBroken })
		}), "n1 in place active; n2 in place ready", ""},
		"a follower awaits the servers": {leftBehind(justNow, reports(0, verdict.AwaitingServers, justNow)), "n1 moving awaiting_servers", ""},
		"they never hear":               {leftBehind(ago(27), reports(0, verdict.AwaitingServers, ago(27))), "n1 stuck awaiting_servers", "no progress"},
		"it has no room": {leftBehind(justNow, func(c *Snapshot) { says(c, 0, verdict.NoRoom, justNow).Detail = "n2 is full" }),
			"n1 stuck no_room", "has no room for it: n2 is full"},
		"its room is taken by its own replacement": {leftBehind(justNow, reports(0, verdict.Stopping, justNow), func(c *Snapshot) {
			c.Allocations[0].Group.Needs.MemoryMB = 600
			c.Nodes[1].Room = &model.Room{Capacity: model.Resources{MemoryMB: 1000}, Tenants: []model.Allocation{{Group: c.Allocations[0].Group}}}
		}), "n1 moving stopping", ""},
	})
}

func TestAReportThatAllIsWellDoesNotHideWhatTheServersKnow(t *testing.T) {
	active, ready := reports(0, verdict.Active, longAgo), reports(1, verdict.Ready, longAgo)
	expectRows(t, map[string]jobCase{
		"it lags":               {leftBehind(justNow, reports(0, verdict.InPlace, longAgo)), "n1 moving misplaced", ""},
		"the watcher is frozen": {leftBehind(ago(26), reports(0, verdict.InPlace, longAgo)), "n1 stuck misplaced", "no progress"},
		"the task has crashed": {runs(webRun, active, ready, task(1, model.TaskState{State: "pending", Event: "Restarting", Delay: 15 * time.Second, At: justNow})),
			"n1 in place active; n2 stuck not_running", "task main has ended on n2"},
		"the host is silent": {runs(webRun, active, ready, func(c *Snapshot) { c.Silent = map[string]bool{"id-n2": true} }),
			"n1 in place active; n2 moving unreported", "agent is down"},
		"the run has gone": {runs(model.Run{VIP: "web", Promotes: true}, active, ready, func(c *Snapshot) { c.Nodes[0].Report.Allocations[0].Ended = true }),
			"n1 stuck unreported; n2 in place ready", "has not said whether it serves"},
	})
}

func TestWhatNoHostReportsComesFromTheServers(t *testing.T) {
	standsBy := func(at time.Time, onHolder ...string) func(*Snapshot) {
		return func(c *Snapshot) {
			everywhere(c, standby(), "n2", "running", "pending")
			allocate(c, standby(), "n1", at, onHolder...)
		}
	}
	pending := func(at time.Time, states ...string) func(*Snapshot) {
		return func(c *Snapshot) {
			g := follower()
			g.Tasks = append(g.Tasks, model.Task{Name: "logs", Hook: "prestart", Sidecar: true})
			allocate(c, g, "n1", at, states...)
		}
	}
	const waits = "; n2 in place standby"
	cases := map[string]jobCase{
		"on the holder":         {func(c *Snapshot) { everywhere(c, follower(), "n1", "running") }, "n1 in place in_place", ""},
		"just placed":           {pending(time.Time{}), "n1 moving starting", ""},
		"yet to start":          {pending(justNow, "pending"), "n1 moving starting", ""},
		"only its sidecar runs": {pending(longAgo, "pending", "running"), "n1 stuck starting", "no progress"},
		"about to stop":         {leftBehind(justNow), "n1 moving misplaced", ""},
		"never stopped":         {leftBehind(longAgo), "n1 stuck misplaced", "no progress"},
		"never to be stopped":   {leftBehind(longAgo, func(c *Snapshot) { c.Allocations[0].Group.Follow = "off" }), "n1 in place follow_off", ""},
		"no watcher":            {leftBehind(justNow, func(c *Snapshot) { c.Jobs[0].Nodes["id-n1"] = false }), "n1 stuck misplaced", "no watcher runs on n1 to move it"},
		"a dry run":             {leftBehind(justNow, func(c *Snapshot) { c.Jobs[0].Watcher.Watch = []string{"-dry-run"} }), "n1 stuck misplaced", "dry run"},
		"no dry run":            {leftBehind(justNow, func(c *Snapshot) { c.Jobs[0].Watcher.Watch = []string{"-dry-run=false"} }), "n1 moving misplaced", ""},
		"an unseen watcher":     {leftBehind(justNow, func(c *Snapshot) { c.Jobs, c.JobsErr = nil, errors.New("denied") }), "n1 moving misplaced", ""},
		"on a node without VIPs": {func(c *Snapshot) {
			c.Nodes = append(c.Nodes, bareNode("n3"))
			allocate(c, constrained("${attr.vip.held}", "is_not_set", ""), "n3", longAgo, "running")
		}, "n3 in place in_place", ""},
		"standing by":               {standsBy(longAgo, "dead", "running"), "n1 in place active" + waits, ""},
		"a gate that stays shut":    {standsBy(longAgo, "running", "pending"), "n1 stuck starting" + waits, "no progress"},
		"just put behind its gate":  {standsBy(justNow, "running", "pending"), "n1 moving starting" + waits, ""},
		"open without the VIP":      {all(standsBy(longAgo, "dead", "running"), func(c *Snapshot) { moved(c, 0, 1, ago(26), vip.CauseFault) }), "n1 stuck gate_open; n2 stuck starting", "no progress"},
		"a run with no share task":  {runs(webRun), "n1 in place running; n2 in place running", ""},
		"one with hooks":            {runs(model.Run{VIP: "web", Promotes: true}), "n1 stuck unreported; n2 stuck unreported", "give the group a share task"},
		"a run just placed":         {runs(webRun, task(0, model.TaskState{State: "pending", At: justNow})), "n1 moving not_running; n2 in place running", ""},
		"one pending for 5 minutes": {runs(webRun, task(0, model.TaskState{State: "pending", At: ago(295)})), "n1 stuck not_running; n2 in place running", "no progress"},
	}
	for name, c := range cases {
		cases[name] = jobCase{all(unwatched, c.change), c.want, c.detail}
	}
	expectRows(t, cases)
}

func TestAllocationsThatAreLacking(t *testing.T) {
	registered := func(change func(*Snapshot, *model.Group)) func(*Snapshot) {
		return func(c *Snapshot) {
			register(c, follower())
			change(c, &c.Jobs[1].Groups[0])
		}
	}
	only := func(g model.Group, i int, reason verdict.Reason) func(*Snapshot) {
		return func(c *Snapshot) {
			everywhere(c, g, c.Nodes[i].Name, "running")
			says(c, i, reason, longAgo)
		}
	}
	otherVIPMoves := func(c *Snapshot) {
		for i, db := range []string{"db=192.0.2.101", "db=192.0.2.101*"} {
			declare(&c.Nodes[i], webSpec+map[int]string{0: "*"}[i], db)
			c.Nodes[i].Report.VIPs["db"] = hostreport.VIP{Held: i == 1, Since: justNow, Standing: vip.Standing{Left: justNow}}
		}
	}
	inDatacenterA := runGroup(webRun)
	inDatacenterA.Datacenters = []string{"a"}
	expectRows(t, map[string]jobCase{
		"with a node for it":        {registered(func(*Snapshot, *model.Group) {}), " stuck unplaced", "nomad job status"},
		"with none":                 {registered(func(c *Snapshot, _ *model.Group) { c.Nodes[0].Eligible = false }), " stuck no_destination", "no ready"},
		"in a move":                 {registered(func(c *Snapshot, _ *model.Group) { tell(c, 0, false, justNow); unwatched(c) }), " moving awaiting_destination", ""},
		"in another VIP's move":     {registered(func(c *Snapshot, _ *model.Group) { otherVIPMoves(c) }), " stuck unplaced", "nomad job status"},
		"just submitted":            {registered(func(_ *Snapshot, g *model.Group) { g.Submitted = ago(1) }), " moving unplaced", ""},
		"the same, in that move":    {registered(func(c *Snapshot, g *model.Group) { g.Submitted = ago(1); otherVIPMoves(c) }), " moving unplaced", ""},
		"a failed deployment":       {registered(func(c *Snapshot, g *model.Group) { c.Halted = map[model.JobID]model.Revision{g.Job: {}} }), " stuck deployment_halted", "paused"},
		"with Nomad's reason":       {registered(func(c *Snapshot, g *model.Group) { c.Jobs[1].Failures = map[string]string{g.Name: "quota: q"} }), " stuck unplaced", "quota: q"},
		"scaled to nothing":         {registered(func(_ *Snapshot, g *model.Group) { g.Count = 0 }), "", ""},
		"the parent of periodic":    {registered(func(c *Snapshot, _ *model.Group) { c.Jobs[1].Due = false }), "", ""},
		"no copy on the holder":     {only(runGroup(webRun), 1, verdict.Ready), "n1 stuck no_copy; n2 in place ready", "no allocation on the holder"},
		"none on a backup":          {only(runGroup(webRun), 0, verdict.Active), "n1 in place active; n2 stuck no_copy", "no allocation on the candidate n2"},
		"none on an ineligible one": {all(only(runGroup(webRun), 0, verdict.Active), func(c *Snapshot) { c.Nodes[1].Eligible = false }), "n1 in place active", "it is ineligible"},
		"none in another datacenter": {all(only(inDatacenterA, 0, verdict.Active), func(c *Snapshot) { c.Nodes[0].Datacenter = "a" }),
			"n1 in place active", "n2 (job app has no copy)"},
		"a copy has just ended there": {all(only(runGroup(webRun), 0, verdict.Active), func(c *Snapshot) {
			allocate(c, runGroup(webRun), "n2", justNow, "dead")
			c.Allocations[1].Live = false
		}), "n1 in place active; n2 moving no_copy", ""},
	})
}

func TestAnOutageCountsFromWhenTheGroupLastServed(t *testing.T) {
	// The VIP has just come back to n1, where the group's newest allocation starts.
	outage := func(served time.Time, more ...func(*Snapshot)) func(*Snapshot) {
		return func(c *Snapshot) {
			moved(c, 0, 1, ago(15), vip.CauseFault)
			moved(c, 1, 0, ago(5), vip.CauseFault)
			allocate(c, follower(), "n2", ago(4), "dead")
			ended := says(c, 1, verdict.AwaitingServers, served)
			c.Allocations[0].Live, ended.Served, ended.Ended = false, served, true
			register(c, follower())
			allocate(c, follower(), "n1", ago(1), "pending")
			says(c, 0, verdict.Starting, ago(1))
			all(more...)(c)
		}
	}
	// n1 has just given up the VIP, on which the group still runs. n2 has had it for these terms, the last of which goes on.
	healed := func(arrivals []time.Time, departures ...vip.Departure) func(*Snapshot) {
		return func(c *Snapshot) {
			moved(c, 0, 1, ago(2), vip.CauseUnknown)
			loser, winner := c.Nodes[0].Report.VIPs["web"], c.Nodes[1].Report.VIPs["web"]
			loser.Arrivals = []time.Time{ago(600)}
			winner.Since, winner.Arrivals, winner.Departures = arrivals[len(arrivals)-1], arrivals, departures
			c.Nodes[0].Report.VIPs["web"], c.Nodes[1].Report.VIPs["web"] = loser, winner
			register(c, follower())
			allocate(c, follower(), "n1", longAgo, "running")
			says(c, 0, verdict.AwaitingServers, ago(2)).Served = ago(2)
		}
	}
	expectRows(t, map[string]jobCase{
		"it lost a short split brain":                   {healed([]time.Time{ago(20)}), "n1 moving awaiting_servers", ""},
		"it lost a long one":                            {healed([]time.Time{ago(30)}), "n1 stuck awaiting_servers", "has not served for over 25s"},
		"it lost a long one, to one host after another": {healed([]time.Time{ago(30), ago(20)}, vip.Departure{At: ago(21)}), "n1 stuck awaiting_servers", "has not served"},
		"it won an earlier one":                         {healed([]time.Time{ago(300), ago(1)}, vip.Departure{At: ago(200)}), "n1 moving awaiting_servers", ""},
		"it served between two moves":                   {outage(ago(5)), "n1 moving starting", ""},
		"it last served before both":                    {outage(ago(26)), "n1 stuck starting", "has not served for over 25s"},
		"it never has":                                  {outage(time.Time{}), "n1 stuck starting", "has not served"},
		"its job is new":                                {outage(time.Time{}, func(c *Snapshot) { c.Jobs[1].Groups[0].Submitted = ago(1) }), "n1 moving starting", ""},
		"its job has just been reverted": {outage(ago(26), func(c *Snapshot) {
			c.Jobs[1].Groups[0].Submitted, c.Allocations[0].Group.Revision.Version = ago(1), 7
			c.Allocations[0].Tasks = map[string]model.TaskState{"main": {State: "dead", Failed: true, At: ago(2)}}
		}), "n1 stuck starting", "has not served for over 25s"},
		"the last holder cannot tell": {outage(time.Time{}, func(c *Snapshot) { c.Nodes[1].Report.Watched = false }), "n1 moving starting", ""},
		"its report lags": {outage(time.Time{}, func(c *Snapshot) {
			c.Nodes[1].Report.Allocations[0].Reason, c.Nodes[1].Report.Allocations[0].Ended = verdict.InPlace, false
		}), "n1 moving starting", ""},
		"no client waits for a job on the backup": {func(c *Snapshot) {
			g := constrained("${attr.vip.web.held}", "=", "false")
			register(c, g)
			allocate(c, g, "n2", ago(1), "pending")
		}, "n2 moving starting", ""},
		"each copy of a run is new, and none has served": {runs(webRun, task(0, model.TaskState{State: "pending", At: justNow}), func(c *Snapshot) {
			says(c, 0, verdict.NotRunning, justNow)
			says(c, 1, verdict.Ready, longAgo)
		}), "n1 stuck not_running; n2 in place ready", "has not served"},
	})
}

func TestARunThatAScriptStartsShowsByItsReport(t *testing.T) {
	scripted := func(nodes string, more ...func(*Snapshot)) func(*Snapshot) {
		return func(c *Snapshot) {
			g := constrained("", "", "")
			g.Tasks = append(g.Tasks, model.Task{Name: "vip", Driver: "vip", Hook: "prestart", Sidecar: true, Share: true})
			everywhere(c, g, nodes, "running", "running")
			all(more...)(c)
		}
	}
	run := func(i int, reason verdict.Reason) func(*Snapshot) {
		return func(c *Snapshot) { says(c, i, reason, longAgo).Runs = []hostreport.Run{{VIP: "web", Task: "main"}} }
	}
	expectRows(t, map[string]jobCase{
		"on both hosts":                   {scripted("n1 n2", run(0, verdict.Active), run(1, verdict.Ready)), "n1 in place active; n2 in place ready", ""},
		"on one":                          {scripted("n1", run(0, verdict.Active)), "n1 in place active; n2 stuck no_copy", "candidate n2"},
		"one script never gets there":     {scripted("n1 n2", run(1, verdict.Ready)), "n1 stuck unreported; n2 in place ready", "has not said"},
		"a share task for something else": {scripted("n1 n2"), "", ""},
		"a variable in the VIP's name": {func(c *Snapshot) {
			everywhere(c, runGroup(model.Run{VIP: "${FROM_TEMPLATE}"}), "n1", "running")
			run(0, verdict.Active)(c)
		}, "n1 in place active; n2 stuck no_copy", "candidate n2"},
	})
}

func TestAReportThatCannotBeReadMakesItsHostUnknownInOneLine(t *testing.T) {
	good := hostreport.Report{Serial: 1}.Encode()
	for words, copies := range map[string][2]string{
		"publishes no report":             {"", good},
		"since its report is garbled":     {`{"format":1,"vips":`, good},
		"variable, its report is garbled": {good, "\x1b[2J"},
		"has format 2":                    {`{"format":2,"vips":[]}`, ""},
		"bytes, and the limit is 1048576": {strings.Repeat(" ", hostreport.MaxSize) + good, ""},
	} {
		c := candidates(2)
		runs(model.Run{VIP: "web", Promotes: true}, reports(0, verdict.Active, longAgo))(&c)
		c.Nodes[1].Driver.Attributes = map[string]string{hostreport.Attribute: copies[0]}
		nomad.Reports{"id-n2": copies[1]}.Add(c.Nodes[1:])
		s := c.Status()
		if fmt.Sprint(s.ProblemCodes, s.VIPs[0].Failover.State, " ", s.VIPs[0].Candidates[1].Keepalived) != "[host_unknown]unknown unknown" || !strings.Contains(s.Problems[0], words) {
			t.Errorf("%s: got %q, and the failover is %s", words, s.Problems, s.VIPs[0].Failover.State)
		}
	}
}
