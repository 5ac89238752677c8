package move

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/hostreport"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// Refusal is why a move was not made. It is an answer, not a failure to ask.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// host is a node as far as one VIP goes.
type host struct {
	nomad.Node
	vip.Standing
	candidacy       nomad.Candidacy
	declared        vip.VIP
	declares, holds bool
	leases          []hostreport.Leased
}

// refused returns when a -release last failed there.
func (h host) refused() time.Time { return h.candidacy.Fitness.Refused }

func hostsOf(nodes []nomad.Node, name string) []host {
	hosts := make([]host, len(nodes))
	for i, n := range nodes {
		c, declares := n.VIP(name)
		hosts[i] = host{Node: n, Standing: c.Standing, candidacy: c, declared: c.VIP, declares: declares, holds: n.Ready && c.Held}
		hosts[i].leases = slices.DeleteFunc(n.Report.Leases(), func(l hostreport.Leased) bool { return l.VIP != name && !slices.Contains(c.FormerNames, l.VIP) })
	}
	return hosts
}

// beside returns the hosts that share the target's VIP. Another site may use its name too.
func beside(target host, hosts []host) []host {
	return slices.DeleteFunc(slices.Clone(hosts), func(h host) bool { return !h.declared.Overlaps(target.declared) })
}

func namesOf(hosts []host, pick func(host) bool) []string {
	var names []string
	for _, h := range hosts {
		if pick(h) {
			names = append(names, h.Name)
		}
	}
	slices.Sort(names)
	return names
}

// checkDeclared refuses a name that no node has.
func checkDeclared(nodes []nomad.Node, name string) error {
	var names []string
	for _, n := range nodes {
		for _, v := range n.Declared {
			names = append(names, v.Name)
		}
	}
	slices.Sort(names)
	switch {
	case slices.Contains(names, name):
		return nil
	case len(names) == 0:
		return Refusal("no node declares a VIP")
	}
	return Refusal(fmt.Sprintf("no node declares VIP %.200q: the declared names are %s", name, vip.Abridge(slices.Compact(names))))
}

// findTarget returns the node that has this name, or an ID that starts so.
func findTarget(hosts []host, written string) (host, error) {
	found := slices.DeleteFunc(slices.Clone(hosts), func(h host) bool { return h.Name != written })
	if len(found) == 0 && len(written) >= 8 {
		found = slices.DeleteFunc(slices.Clone(hosts), func(h host) bool { return !strings.HasPrefix(h.ID, written) })
	}
	// A node that was set up anew leaves one of the same name behind.
	if up := slices.DeleteFunc(slices.Clone(found), func(h host) bool { return !h.Ready }); len(up) > 0 {
		found = up
	}
	switch {
	case len(found) == 0:
		candidates := namesOf(hosts, func(h host) bool { return h.declares })
		return host{}, Refusal(fmt.Sprintf("there is no node %.200q: the candidates are %s", written, vip.Abridge(candidates)))
	case len(found) > 1 && found[0].Ready:
		return host{}, Refusal(fmt.Sprintf("%d nodes are called %.200q: give the ID of one", len(found), written))
	}
	return found[0], nil
}

// findBest returns the host that keepalived would elect, of those that could take the VIP from its holder.
func findBest(hosts []host) (host, error) {
	holders := slices.DeleteFunc(slices.Clone(hosts), func(h host) bool { return !h.holds })
	if len(holders) != 1 {
		return host{}, Refusal(fmt.Sprintf("%d nodes hold it, so name the node that is to have it", len(holders)))
	}
	hosts = beside(holders[0], hosts)
	slices.SortFunc(hosts, func(a, b host) int { return cmp.Or(b.candidacy.Outranks(a.candidacy), cmp.Compare(a.Name, b.Name)) })
	var obstacles []string
	for _, h := range hosts {
		if why := whyNotServe(hosts, h); why == "" && !h.holds {
			return h, nil
		} else if !h.holds {
			obstacles = append(obstacles, h.Name+" ("+why+")")
		}
	}
	return host{}, Refusal("no other host is ready to take it: " + cmp.Or(vip.Abridge(obstacles), "no other node declares it"))
}

// whyNotServe returns "" if the target could take the VIP and serve.
func whyNotServe(hosts []host, target host) string {
	if why := cmp.Or(whyNotTake(target), whyNotSteer(target)); why != "" {
		return why
	}
	if i := slices.IndexFunc(target.leases, isBehind); i >= 0 {
		return "its copy of " + target.leases[i].Job + " is not in step; -force promotes it anyway, and loses the writes that it lacks"
	}
	if !target.Steering.Fit() && slices.ContainsFunc(hosts, func(h host) bool { return h.Ready && h.Steering.Fit() }) {
		return "it is not fit, since it lacks a ready copy of a job that another host has"
	}
	return ""
}

// check refuses a move that would not end with the target serving.
func check(hosts []host, target host) error {
	if why := whyNotServe(hosts, target); why != "" {
		return Refusal(fmt.Sprintf("%s cannot take it: %s", target.Name, why))
	}
	if err := checkNotPaused(hosts, target); err != nil {
		return err
	}
	for _, h := range hosts {
		// A drained holder has no watcher, but gives the VIP up by itself.
		if why := whyNotSteer(h); h.holds && why != "" && (h.Steering != vip.SteeringAvoided || h.Problem != "") {
			return Refusal(fmt.Sprintf("%s cannot give it up: %s", h.Name, why))
		}
	}
	return nil
}

func checkNotPaused(hosts []host, target host) error {
	if deaf := namesOf(hosts, func(h host) bool { return h.Paused && h.holds && !h.Report.Advised }); deaf != nil {
		return Refusal(fmt.Sprintf("steering is paused on %s, which cannot be resumed now: %s", vip.Abridge(deaf), vip.UnheardRequest))
	}
	if paused := namesOf(hosts, func(h host) bool { return h.Paused && (h.holds || h.ID == target.ID) }); paused != nil {
		return Refusal(fmt.Sprintf("steering is paused on %s: run `nomad-vip resume %s` first", vip.Abridge(paused), target.declared.Name))
	}
	return nil
}

func whyNotTake(h host) string {
	switch {
	case !h.Ready:
		return "it is down"
	case !h.declares:
		return "it does not declare that VIP"
	case !h.Eligible || h.Steering == vip.SteeringAvoided:
		return "it is draining or ineligible"
	case h.Keepalived == vip.KeepalivedStopped:
		return "keepalived is not running there"
	case h.Keepalived == vip.KeepalivedFault:
		return "its keepalived is in FAULT"
	case h.Steering == vip.SteeringFailing:
		return "it is not fit, since a `run -steer` there has crashed or is stopping"
	case h.Steering == vip.SteeringBroken:
		return "it is not fit, since a `run -steer` there keeps failing; once that is mended, restart its allocation or wait a minute"
	}
	return ""
}

func whyNotSteer(h host) string {
	switch {
	case h.Driver == nil || !h.Driver.Healthy:
		return "its plugin is not running"
	case h.Report == nil:
		return h.NoReport.Error()
	case h.Steering == vip.SteeringUntracked:
		return "its keepalived does not track the VIP's file; run `nomad-vip doctor` there"
	case !h.Steering.Works():
		return "steering is off there; set track_dir in the plugin's config"
	case h.Problem != "":
		return h.Problem
	case !h.Report.Advised:
		return "no watcher there is connected to the plugin; run `nomad-vip doctor` there"
	}
	return ""
}
