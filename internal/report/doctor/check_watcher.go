package doctor

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/report/snapshot"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

func needsWatcher(g nomad.Group) bool { return snapshot.NeedsWatcher(g.Group) }

func watcherMissing(h Host) []Finding {
	// Watchers that run outside Nomad can be seen only from their own hosts.
	outside := h.Health != nil && !h.HasWatcherJob()
	var eligible, ineligible []string
	for _, n := range h.Candidates() {
		state, _ := h.Watcher(n.ID)
		switch {
		case outside, h.isSelf(n) && h.Health != nil:
		case state != snapshot.WatcherMissing && (state != snapshot.WatcherUnknown || !h.isSelf(n)):
		case n.Eligible:
			eligible = append(eligible, n.Name)
		default:
			ineligible = append(ineligible, n.Name)
		}
	}
	var findings []Finding
	if len(eligible) > 0 {
		fix := "run jobs/watcher.nomad.hcl"
		if h.HasWatcherJob() {
			fix = "see in `nomad job status` why the watcher's job does not run there"
		}
		findings = append(findings, broken("no watcher runs on "+vip.Abridge(eligible)+", so no job leaves and no key is written there", fix))
	}
	if len(ineligible) > 0 {
		findings = append(findings, advice("no watcher runs on "+vip.Abridge(ineligible)+", which is draining or ineligible",
			"keep the VIP off such a node with steering or `nomad-vip check -eligible`, and drain with -ignore-system"))
	}
	return findings
}

func watcherUnhealthy(h Host) []Finding {
	const fix = "read its log with `nomad alloc logs -stderr`, and restart it"
	if h.Health != nil && len(h.Health.Stalled) > 0 {
		return []Finding{broken("these loops of the watcher have stalled: "+strings.Join(h.Health.Stalled, ", "), fix)}
	}
	if h.Self == nil || h.HealthErr == nil {
		return nil
	}
	if _, job := h.Watcher(h.Self.ID); job == nil {
		return nil
	}
	return []Finding{broken("Nomad says that the watcher runs here, but it does not answer: "+h.HealthErr.Error(), fix)}
}

// failing returns, by target, the watcher's errors that are refusals by ACL, or those that are not.
func (h Host) failing(refusals bool) map[string]string {
	if h.Health == nil {
		return nil
	}
	errs := maps.Clone(h.Health.Targets)
	maps.DeleteFunc(errs, func(_, text string) bool {
		refused := strings.Contains(text, " denied permission: ") || strings.Contains(text, " does not know the token")
		return text == "ok" || refused != refusals
	})
	return errs
}

// aclMissing reads the policies as well as the watcher's errors, since the
// watcher learns that it may not stop an allocation only in a failover.
func aclMissing(h Host) []Finding {
	var findings []Finding
	refusals := h.failing(true)
	if h.Grants != nil {
		var namespaces []string
		for _, g := range h.Groups() {
			if needsWatcher(g) {
				namespaces = append(namespaces, g.Job.Namespace)
			}
		}
		slices.Sort(namespaces)
		for _, rule := range h.Grants.Lacks(slices.Compact(namespaces)) {
			findings = append(findings, broken("the policies bound to the watcher's job lack "+rule,
				"apply jobs/watcher.policy.hcl to that job; a rule for one namespace replaces the \"*\" rule there, and needs both capabilities too"))
			if strings.Contains(refusals["nomad"], rule) {
				delete(refusals, "nomad")
			}
		}
	}
	for _, target := range slices.Sorted(maps.Keys(refusals)) {
		findings = append(findings, broken("the watcher says: "+refusals[target],
			"give the watcher's token or job that rule; the policies in jobs/ have all that it needs, and it needs no restart"))
	}
	return findings
}

func watcherFailing(h Host) []Finding {
	var findings []Finding
	errs := h.failing(false)
	for _, target := range slices.Sorted(maps.Keys(errs)) {
		fix := "mend that; the watcher retries by itself"
		if target == "consul" {
			fix += `. If you use no Consul, run its job with -var consul_address=""`
		}
		findings = append(findings, broken(fmt.Sprintf("the watcher's calls to %s fail: %s", target, errs[target]), fix))
	}
	return findings
}

func watcherPassive(h Host) []Finding {
	var dry []string
	for _, n := range h.Candidates() {
		if state, _ := h.Watcher(n.ID); state == snapshot.WatcherDryRun {
			dry = append(dry, n.Name)
		}
	}
	switch {
	case len(dry) > 0:
		return []Finding{advice("the watcher on "+vip.Abridge(dry)+" has -dry-run, and so changes nothing", "run its job without that flag")}
	case h.Self != nil && h.Health != nil && h.Health.Targets["nomad"] == "" && slices.ContainsFunc(h.Groups(), needsWatcher):
		return []Finding{advice("the watcher here makes no calls to Nomad, so no job leaves this node", "give it a -nomad-address, or run jobs/watcher.nomad.hcl instead")}
	}
	return nil
}
