package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

func orphanedAddress(h Host) []Finding {
	var findings []Finding
	for _, s := range h.Local {
		if s.Reason != vip.Orphaned {
			continue
		}
		seen := fmt.Sprintf("VIP %s (%s) is on %s, but no keepalived runs", s.Name, vip.JoinAddresses(s.Addresses), s.Link)
		if s.RequireKeepalived {
			findings = append(findings, broken(seen+": it does not count as held, but this host still answers ARP for it",
				"start keepalived, which removes it, or remove it with `ip address del`"))
		} else { // another program may own it
			findings = append(findings, advice(seen+", and it counts as held",
				"if keepalived should own it, start keepalived and set require_keepalived"))
		}
	}
	return findings
}

// instanceOf returns the vrrp_instance of a VIP, as the file has it now.
func (h Host) instanceOf(name string) (keepalived.Instance, bool) {
	for _, in := range h.Instances {
		if vip.CleanName(in.Name) == name {
			return in, true
		}
	}
	return keepalived.Instance{}, false
}

func keepalivedStopped(h Host) []Finding {
	var idle []string
	for _, s := range h.Local {
		if _, configured := h.instanceOf(s.Name); configured || s.RequireKeepalived {
			idle = append(idle, s.Name)
		}
	}
	if !h.NoKeepalived || len(idle) == 0 {
		return nil
	}
	return []Finding{broken("no keepalived runs VRRP on this host, so it cannot take over "+vip.Abridge(idle),
		"start keepalived, and enable its service; if it does not stay up, read its log")}
}

// standing returns what this host's plugin last told the servers about a VIP.
func (h Host) standing(name string) (s vip.Standing) {
	if h.Self != nil {
		s, _ = attribute.Standing(h.Self.Attributes, name)
	}
	return s
}

func keepalivedFault(h Host) []Finding {
	var findings []Finding
	for _, s := range h.Local {
		if h.NoKeepalived || h.standing(s.Name).Keepalived != vip.KeepalivedFault {
			continue
		}
		in, _ := h.instanceOf(s.Name)
		tracked := slices.Clone(in.TrackedLinks)
		for _, file := range in.TrackFiles {
			tracked = append(tracked, file.Path)
		}
		fix := "bring up the link that is down, or write 0 to the file that has a failing value"
		if len(tracked) > 0 {
			fix += "; the instance tracks " + vip.Abridge(tracked)
		}
		findings = append(findings, broken("keepalived is in FAULT for VIP "+s.Name+" on this host, so it cannot take over", fix))
	}
	return findings
}

// keepalivedNotReloaded compares the files with what the plugin publishes, which
// is what keepalived has loaded.
func keepalivedNotReloaded(h Host) []Finding {
	if h.InFiles == nil || h.NoKeepalived || h.Self == nil || h.Self.Attributes[attribute.List] != attribute.ListCurrent {
		return nil
	}
	var edits []string
	if saved, loaded := spellVIPs(h.InFiles), spellVIPs(attribute.VIPs(h.Self.Attributes)); !slices.Equal(saved, loaded) {
		edits = append(edits, fmt.Sprintf("it declares %s, but %s is in effect", onlyIn(saved, loaded), onlyIn(loaded, saved)))
	}
	for _, in := range h.Instances {
		name := vip.CleanName(in.Name)
		loaded := h.standing(name)
		if loaded.Priority != 0 && loaded.Priority != in.Priority {
			edits = append(edits, fmt.Sprintf("it gives %s priority %d, but %d is in effect", name, in.Priority, loaded.Priority))
		}
		if loaded.Steering == vip.SteeringUntracked && h.tracks(in) {
			edits = append(edits, "it tracks the file that steers "+name+", but that is not in effect")
		}
	}
	if len(edits) == 0 {
		return nil
	}
	return []Finding{advice("keepalived has not loaded an edit of its config: "+strings.Join(edits, "; "),
		"reload keepalived, or undo the edit before a restart brings it in; a reload takes up to 10 s to show here")}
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
	specs = slices.DeleteFunc(slices.Clone(specs), func(spec string) bool { return slices.Contains(others, spec) })
	return cmp.Or(vip.Abridge(specs), "no such VIP")
}

// checkScriptFaults cannot tell what a script tests, so it names every one that
// can cause a FAULT and does not ask nomad-vip. It never quotes the command.
func checkScriptFaults(h Host) []Finding {
	if !slices.ContainsFunc(h.groups(), runsOnHolder) {
		return nil
	}
	var findings []Finding
	for _, in := range h.Instances {
		for _, script := range in.Scripts {
			if script.Weight == 0 && !h.VIPAware[script.Command] {
				findings = append(findings, advice(
					fmt.Sprintf("%s: vrrp_script %q has no weight: if it tests a job that runs only on the holder, every backup stays in FAULT and the VIP cannot move", script.At, script.Name),
					"test such a job only while `nomad-vip check` succeeds, as docs/keepalived-checks.md shows"))
			}
		}
	}
	return findings
}
