package inspect

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// watcherMissing is no problem for `status` if nothing in the cluster needs a watcher, or
// on an ineligible backup, where a drain has stopped it.
func watcherMissing(exam *examination) {
	// Without Consul's claims, watchers that run outside Nomad can be seen only from their own hosts.
	if exam.Health != nil && !exam.hasWatcherJob() {
		return
	}
	lacking := where(exam.candidates(), func(n nomad.Node) bool {
		state := exam.watcherOn(n.ID)
		return state == WatcherMissing && (!exam.isSelf(n) || exam.Health == nil) || state == WatcherUnknown && exam.isSelf(n) && exam.Health == nil
	})
	anyVIP := func(nodes []nomad.Node, test func(nomad.Candidacy) bool) bool {
		return slices.ContainsFunc(nodes, func(n nomad.Node) bool { return slices.ContainsFunc(n.VIPs(), test) })
	}
	needed := exam.hasWatcherJob() || slices.ContainsFunc(exam.dueGroups(), needsWatcher) ||
		anyVIP(exam.Nodes, func(s nomad.Candidacy) bool { return s.Steering.Works() })
	if eligible := where(lacking, func(n nomad.Node) bool { return n.Eligible }); len(eligible) > 0 {
		f := exam.broken("no watcher runs on "+nodeNames(eligible)+", so no job leaves and no key is written there",
			"run jobs/watcher.nomad.hcl, or give `status` -external-watchers if they run outside Nomad")
		if f.doctorOnly = !needed; exam.hasWatcherJob() {
			f.Fix = "see in `nomad job status` why the watcher's job does not run there"
		}
	}
	if ineligible := where(lacking, func(n nomad.Node) bool { return !n.Eligible }); len(ineligible) > 0 {
		f := exam.advice("no watcher runs on "+nodeNames(ineligible)+", which is draining or ineligible",
			"keep the VIP off such a node with steering or `nomad-vip check -eligible`, and drain with -ignore-system")
		f.doctorOnly = !needed || !anyVIP(ineligible, func(s nomad.Candidacy) bool { return s.Held })
	}
}

func watcherUnhealthy(exam *examination) {
	const fix = "read its log with `nomad alloc logs -stderr`, and restart it"
	if exam.Health != nil && len(exam.Health.Stalled) > 0 {
		exam.broken("these loops of the watcher have stalled: "+strings.Join(exam.Health.Stalled, ", "), fix)
		return
	}
	if exam.Self == nil || exam.HealthErr == nil {
		return
	}
	if _, job := exam.watcherIn(exam.Self.ID); job != nil {
		exam.broken("Nomad says that the watcher runs here, but it does not answer: "+exam.HealthErr.Error(), fix)
	}
}

// failing returns, by target, the watcher's errors that are refusals by ACL, or those that are not.
func (snap *Snapshot) failing(refusals bool) map[string]string {
	if snap.Health == nil {
		return nil
	}
	errs := maps.Clone(snap.Health.Targets)
	maps.DeleteFunc(errs, func(_, text string) bool {
		refused := strings.Contains(text, " denied permission: ") || strings.Contains(text, " does not know the token")
		return text == "ok" || refused != refusals
	})
	return errs
}

// aclMissing reads the policies as well as the watcher's errors, since the
// watcher learns that it may not stop an allocation only in a failover.
func aclMissing(exam *examination) {
	refusals := exam.failing(true)
	if exam.Grants != nil {
		var namespaces []string
		for _, g := range exam.groups() {
			if needsWatcher(g) {
				namespaces = append(namespaces, g.Job.Namespace)
			}
		}
		slices.Sort(namespaces)
		for _, rule := range exam.Grants.Lacks(slices.Compact(namespaces)) {
			exam.broken("the policies bound to the watcher's job lack "+rule,
				"apply jobs/watcher.policy.hcl to that job; a rule for one namespace replaces the \"*\" rule there, and needs both capabilities too")
			if strings.Contains(refusals["nomad"], rule) {
				delete(refusals, "nomad")
			}
		}
	}
	if late := where(exam.candidates(), func(n nomad.Node) bool { return n.Report != nil && n.Report.LacksRule != "" }); len(late) > 0 {
		exam.advice("the watcher on "+nodeNames(late)+" may not write its host's report, so steering, `move` and `status` hear of changes 5 to 10 s late",
			"apply jobs/watcher.policy.hcl again, which has "+late[0].Report.LacksRule)
	}
	for _, target := range slices.Sorted(maps.Keys(refusals)) {
		exam.broken("the watcher says: "+refusals[target],
			"give the watcher's token or job that rule; the policies in jobs/ have all that it needs, and it needs no restart")
	}
}

func watcherFailing(exam *examination) {
	errs := exam.failing(false)
	for _, target := range slices.Sorted(maps.Keys(errs)) {
		fix := "mend that; the watcher retries by itself"
		if target == "consul" {
			fix += `. If you use no Consul, run its job with -var consul_address=""`
		}
		exam.broken(fmt.Sprintf("the watcher's calls to %s fail: %s", target, errs[target]), fix)
	}
}

func watcherPassive(exam *examination) {
	var dry, unheard []string
	for _, n := range exam.candidates() {
		if state, job := exam.watcherIn(n.ID); state == WatcherDryRun {
			dry = append(dry, n.Name)
		} else if state == WatcherRunning && n.Report != nil && !attribute.MaySteer(n.Attributes, job.ID.Namespace) {
			unheard = append(unheard, n.Name)
		}
	}
	switch {
	case len(dry) > 0:
		exam.advice("the watcher on "+vip.Abridge(dry)+" has -dry-run, and so changes nothing", "run its job without that flag")
	case len(unheard) > 0:
		exam.advice("the plugin on "+vip.Abridge(unheard)+" does not listen to the watcher's namespace, so `status` is late and cannot say why a job is stuck",
			"add that namespace to steer_namespaces in the plugin's config, and restart the agent")
	case exam.Self != nil && exam.Health != nil && exam.Health.Targets["nomad"] == "" && slices.ContainsFunc(exam.groups(), needsWatcher):
		exam.advice("the watcher here makes no calls to Nomad, so no job leaves this node", "give it a -nomad-address, or run jobs/watcher.nomad.hcl instead")
	}
}
