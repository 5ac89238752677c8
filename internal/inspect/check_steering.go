package inspect

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/steering/setup"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// usualTrackDir is the directory that the packages make.
const usualTrackDir = "/run/nomad-vip/track"

// trackDir returns the plugin's track_dir, or "" if it has none or the agent's config was not read.
func (snap *Snapshot) trackDir() string {
	for _, block := range snap.pluginBlocks() {
		if block.TrackDir != "" {
			return block.TrackDir
		}
	}
	return ""
}

// tracks reports whether an instance listens to the file that the plugin writes for it.
func (snap *Snapshot) tracks(in keepalived.Instance) bool {
	_, ok := setup.Weight(in, filepath.Join(snap.trackDir(), vip.CleanName(in.Name)))
	return ok && snap.trackDir() != ""
}

// steeredVIPs returns the VIPs that a group's `run -steer` tasks name.
func steeredVIPs(g model.Group) []string {
	var steered []string
	for _, t := range runTasks(g) {
		if name, known := literalName(t.Run.VIP); known && t.Run.Steer {
			steered = append(steered, name)
		}
	}
	return steered
}

// wantsSteering reports whether some job has a `run -steer` for a VIP.
func (snap *Snapshot) wantsSteering(name string) bool {
	return slices.ContainsFunc(snap.groups(), func(g model.Group) bool { return slices.Contains(steeredVIPs(g), name) })
}

// steeringOn returns what steering does on a node, or "" if it has no report. Without the driver it is off.
func steeringOn(n nomad.Node, name string) vip.SteeringState {
	if n.Driver == nil {
		return vip.SteeringOff
	}
	s, _ := n.VIP(name)
	return s.Steering
}

// isSteered reports whether steering works for a VIP on any candidate.
func (snap *Snapshot) isSteered(name string) bool {
	return slices.ContainsFunc(snap.candidatesFor(name), func(n nomad.Node) bool { return steeringOn(n, name).Works() })
}

func steeringOff(exam *examination) {
	for _, name := range names(exam.candidates()) {
		off := where(exam.candidatesFor(name), func(n nomad.Node) bool { return steeringOn(n, name) == vip.SteeringOff })
		seen := ", but the plugin has no track_dir on " + nodeNames(off)
		fix := fmt.Sprintf("add track_dir = %q to the plugin's config there, and restart the agent", usualTrackDir)
		switch {
		case len(off) == 0:
		case exam.isSteered(name):
			exam.broken("other hosts steer VIP "+name+seen, fix)
		case exam.wantsSteering(name): // the program runs all the same
			exam.advice("a job has `run -steer` for VIP "+name+seen, fix+"; or drop -steer")
		}
	}
}

func trackDirMissing(exam *examination) {
	if exam.NoTrackDir {
		exam.broken(fmt.Sprintf("the track_dir %s is not a directory, and keepalived drops a track_file whose directory is missing", exam.trackDir()),
			"make it and reload keepalived; have it made at each boot before keepalived starts, as the packages do for "+usualTrackDir)
	}
}

// steeringSetup gives this host's lines, and names the other hosts that need theirs.
func steeringSetup(exam *examination) {
	explained := map[string]bool{}
	for _, in := range exam.Instances {
		name := vip.CleanName(in.Name)
		// Give lines only if track_dir is known, or known to be unset. Otherwise their path would be a guess.
		if exam.trackDir() != "" || exam.wantsSteering(name) && exam.standing(name).Steering == vip.SteeringOff {
			exam.steeringLines(in)
			explained[name] = true
		}
	}
	for _, name := range names(exam.candidates()) {
		untracked := where(exam.candidatesFor(name), func(n nomad.Node) bool {
			return steeringOn(n, name) == vip.SteeringUntracked && (!exam.isSelf(n) || !explained[name])
		})
		if (exam.wantsSteering(name) || exam.isSteered(name)) && len(untracked) > 0 {
			exam.broken(fmt.Sprintf("keepalived on %s does not track the file that steers VIP %s", nodeNames(untracked), name),
				"run `nomad-vip doctor` there, with a token that may read the agent, for the lines to paste")
		}
	}
}

// steeringLines makes one finding of all the changes that an instance needs, since they belong together.
func (exam *examination) steeringLines(in keepalived.Instance) {
	name := vip.CleanName(in.Name)
	self := setup.Host{
		Name:      cmp.Or(cmp.Or(exam.Self, &nomad.Node{}).Name, "this host"),
		Priority:  in.Priority,
		Untracked: exam.trackDir() != "" && !exam.tracks(in),
	}
	var peers []setup.Host
	for _, n := range exam.candidatesFor(name) {
		if standing, _ := n.VIP(name); standing.Priority != 0 && !exam.isSelf(n) {
			peers = append(peers, setup.Host{Name: n.Name, Priority: standing.Priority, Untracked: standing.Steering == vip.SteeringUntracked})
		}
	}
	// A host may steer none of its VIPs, or only some.
	unwanted := !exam.wantsSteering(name) && !exam.tracks(in)
	leftOut := exam.trackDir() == "" || unwanted && (!exam.isSteered(name) || slices.ContainsFunc(exam.Instances, exam.tracks))
	f := Finding{Severity: Advice, Fix: "run doctor on the other hosts, for their lines"}
	var problems []string
	for _, change := range setup.Check(in, name, cmp.Or(exam.trackDir(), usualTrackDir), self, peers) {
		problems, f.Lines = append(problems, change.Problem), append(f.Lines, change.Lines...)
		if change.Broken && !leftOut {
			f.Severity = Broken
		}
	}
	if len(f.Lines) > 0 {
		// A holder that lowered its priority first could lose the VIP to a host that still drops its packets.
		f.Fix = "doctor gives each host its own lines. One host at a time, with the VIP's holder last, make the changes in keepalived.conf and reload keepalived:"
	}
	if len(problems) > 0 {
		f.Evidence = "VIP " + name + ": " + strings.Join(problems, "; and ")
		exam.add(f)
	}
}

func steeringFailing(exam *examination) {
	for _, n := range exam.candidates() {
		for _, c := range where(n.VIPs(), func(c nomad.Candidacy) bool { return c.Problem != "" }) {
			exam.broken("steering does not work on "+n.Name+", since "+c.Problem, "it goes on by itself once that is put right")
		}
	}
}

func steeringUnadvised(exam *examination) {
	nodes := where(exam.candidates(), func(n nomad.Node) bool {
		steers := slices.ContainsFunc(n.VIPs(), func(s nomad.Candidacy) bool { return s.Steering.Works() })
		return steers && n.Eligible && !n.Report.Advised
	})
	if len(nodes) > 0 {
		exam.broken("steering is on, but no watcher advises the plugin on "+nodeNames(nodes)+", so it knows of no host to hand the VIP to",
			"run jobs/watcher.nomad.hcl, which has a share task, in a namespace that the plugin's steer_namespaces lists")
	}
}

func steerNotAllowed(exam *examination, g model.Group) {
	for _, name := range steeredVIPs(g) {
		refusing := where(exam.candidatesFor(name), func(n nomad.Node) bool {
			return steeringOn(n, name) != vip.SteeringOff && !attribute.MaySteer(n.Attributes, g.Job.Namespace)
		})
		if len(refusing) > 0 {
			exam.broken(
				fmt.Sprintf("it has -steer, but the namespace %q may not steer on %s", g.Job.Namespace, nodeNames(refusing)),
				"add the namespace to steer_namespaces in the plugin's config and restart the agent, or drop -steer")
		}
	}
}
