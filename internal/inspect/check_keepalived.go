package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/steering/setup"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

func orphanedAddress(exam *examination) {
	for _, s := range exam.Local {
		if s.Reason != vip.Orphaned {
			continue
		}
		seen := fmt.Sprintf("VIP %s (%s) is on %s, but no keepalived runs", s.Name, vip.JoinAddresses(s.Addresses), s.Link)
		if s.RequireKeepalived {
			exam.broken(seen+": it does not count as held, but this host still answers ARP for it",
				"start keepalived; meanwhile the plugin deletes the address once another host has it")
		} else { // another program may own it
			exam.advice(seen+", and it counts as held",
				"if keepalived should own it, start keepalived and set require_keepalived")
		}
	}
}

func reportedOrphans(exam *examination) {
	for _, n := range where(exam.Nodes, func(n nomad.Node) bool { return n.Ready }) {
		for _, c := range where(n.VIPs(), func(c nomad.Candidacy) bool { return c.Orphaned }) {
			exam.problem("orphaned_address", "VIP "+c.Name+": keepalived has died on "+n.Name+" and left it there, so clients may still go there: start keepalived")
		}
	}
}

// instanceOf returns the vrrp_instance of a VIP, as the file has it now.
func (snap *Snapshot) instanceOf(name string) (keepalived.Instance, bool) {
	for _, in := range snap.Instances {
		if vip.CleanName(in.Name) == name {
			return in, true
		}
	}
	return keepalived.Instance{}, false
}

func keepalivedStopped(exam *examination) {
	var idle []string
	for _, s := range exam.Local {
		if _, configured := exam.instanceOf(s.Name); configured || s.RequireKeepalived {
			idle = append(idle, s.Name)
		}
	}
	if exam.NoKeepalived && len(idle) > 0 {
		exam.broken("no keepalived runs VRRP on this host, so it cannot take over "+vip.Abridge(idle),
			"start keepalived, and enable its service; if it does not stay up, read its log")
	}
}

// standing returns what this host has reported of a VIP.
func (snap *Snapshot) standing(name string) vip.Standing {
	s, _ := cmp.Or(snap.Self, &nomad.Node{}).VIP(name)
	return s.Standing
}

// droppedPackets finds the VIPs that keepalived firewalls. That may be meant on
// a router, so it is only advice while no job runs on a holder.
func droppedPackets(exam *examination) {
	for _, in := range where(exam.Instances, func(in keepalived.Instance) bool { return in.NoAccept }) {
		name, change := vip.CleanName(in.Name), setup.Accept(in)
		f := exam.advice("VIP "+name+": "+change.Problem, "if programs serve on the VIP, make these changes and reload keepalived, one host at a time:")
		f.Lines = change.Lines
		if change.Broken && (exam.hasRun(name) || slices.ContainsFunc(exam.groups(), runsOnHolder)) {
			f.Severity = Broken
		}
	}
}

func keepalivedFault(exam *examination) {
	droppedPackets(exam)
	for _, s := range exam.Local {
		if exam.NoKeepalived || exam.standing(s.Name).Keepalived != vip.KeepalivedFault {
			continue
		}
		in, _ := exam.instanceOf(s.Name)
		tracked := slices.Clone(in.TrackedLinks)
		for _, file := range in.TrackFiles {
			tracked = append(tracked, file.Path)
		}
		fix := "bring up the link that is down, or write 0 to the file that has a failing value"
		if len(tracked) > 0 {
			fix += "; the instance tracks " + vip.Abridge(tracked)
		}
		exam.broken("keepalived is in FAULT for VIP "+s.Name+" on this host, so it cannot take over", fix)
	}
}

// keepalivedNotReloaded compares the files with what the plugin has told the servers, which
// is what keepalived has loaded.
func keepalivedNotReloaded(exam *examination) {
	if exam.InFiles == nil || exam.NoKeepalived || exam.Self == nil || exam.Self.Attributes[attribute.List] != attribute.ListCurrent {
		return
	}
	var edits []string
	if saved, loaded := spellVIPs(exam.InFiles), spellVIPs(attribute.VIPs(exam.Self.Attributes)); !slices.Equal(saved, loaded) {
		edits = append(edits, fmt.Sprintf("it declares %s, but %s is in effect", onlyIn(saved, loaded), onlyIn(loaded, saved)))
	}
	for _, in := range exam.Instances {
		name := vip.CleanName(in.Name)
		loaded := exam.standing(name)
		if loaded.Priority != 0 && loaded.Priority != in.Priority {
			edits = append(edits, fmt.Sprintf("it gives %s priority %d, but %d is in effect", name, in.Priority, loaded.Priority))
		}
		if loaded.Steering == vip.SteeringUntracked && exam.tracks(in) {
			edits = append(edits, "it tracks the file that steers "+name+", but that is not in effect")
		}
	}
	if len(edits) > 0 {
		exam.advice("keepalived has not loaded an edit of its config: "+strings.Join(edits, "; "),
			"reload keepalived, or undo the edit before a restart brings it in; a reload can take 10 s to show here")
	}
}

// spellVIPs writes each VIP as NAME=ADDRESSES@INTERFACE, and sorts them.
func spellVIPs(vips []vip.VIP) []string {
	var specs []string
	for _, v := range vips {
		specs = append(specs, strings.TrimSuffix(v.Name+"="+vip.JoinAddresses(v.Addresses)+"@"+v.Interface, "@"))
	}
	return slices.Sorted(slices.Values(specs))
}

// onlyIn lists the VIPs of one set that the other lacks.
func onlyIn(specs, others []string) string {
	return cmp.Or(vip.Abridge(where(specs, func(spec string) bool { return !slices.Contains(others, spec) })), "no such VIP")
}

// checkScriptFaults cannot tell what a script tests, so it names every one that
// can cause a FAULT and does not ask nomad-vip. It never quotes the command.
func checkScriptFaults(exam *examination) {
	if !slices.ContainsFunc(exam.groups(), runsOnHolder) {
		return
	}
	for _, in := range exam.Instances {
		for _, script := range in.Scripts {
			if script.Weight == 0 && !exam.VIPAware[script.Command] {
				exam.advice(
					fmt.Sprintf("%s: vrrp_script %q has no weight: if it tests a job that runs only on the holder, every backup stays in FAULT and the VIP cannot move", script.At, script.Name),
					"test such a job only while `nomad-vip check` succeeds, as docs/keepalived-checks.md shows")
			}
		}
	}
}
