package report

import (
	"slices"
	"strings"
)

// Diagnosis is what is wrong with a host's set-up. Its JSON only ever gains fields.
type Diagnosis struct {
	// OK is false when a finding is Broken.
	OK         bool      `json:"ok"`
	Findings   []Finding `json:"findings"`
	NotChecked []Gap     `json:"not_checked"`
}

// Severity says whether a finding keeps nomad-vip from working.
type Severity string

// The severities.
const (
	Broken Severity = "broken"
	Advice Severity = "advice"
)

// Finding is one thing that is wrong. Its Code is stable; its words are not.
type Finding struct {
	Code     string   `json:"code"`
	Severity Severity `json:"severity"`
	Evidence string   `json:"evidence"`
	Fix      string   `json:"fix"`
	// Lines are to be pasted into keepalived.conf. Comments among them say where.
	Lines []string `json:"lines,omitempty"`
}

// Gap is something that was not looked at.
type Gap struct {
	What string `json:"what"`
	Why  string `json:"why"`
}

func broken(evidence, fix string) Finding {
	return Finding{Severity: Broken, Evidence: evidence, Fix: fix}
}

func advice(evidence, fix string) Finding {
	return Finding{Severity: Advice, Evidence: evidence, Fix: fix}
}

func (f Finding) repeats(other Finding) bool {
	return f.Code == other.Code && f.Evidence == other.Evidence
}

// check looks for the findings of one code.
type check struct {
	code string
	find func(Host) []Finding
	// after has earlier codes that, when broken, would cause or distort these findings.
	after []string
}

var (
	needsServers = []string{"servers_unreachable"}
	needsVIPs    = []string{"servers_unreachable", "plugin_not_loaded", "plugin_unhealthy", "no_vips"}
)

var checks = []check{
	{"servers_unreachable", serversUnreachable, nil},
	{"plugin_not_loaded", pluginNotLoaded, needsServers},
	{"plugin_unhealthy", pluginUnhealthy, needsServers},
	{"no_vips", noVIPs, needsVIPs},
	{"vip_disagreement", vipDisagreement, needsServers},
	{"duplicate_node_name", duplicateNodeName, needsServers},
	{"vip_as_node_address", vipAsNodeAddress, nil},
	{"vip_held_everywhere", vipHeldEverywhere, needsServers},
	{"rpc_from_vip", rpcFromVIP, []string{"servers_unreachable", "vip_as_node_address"}},
	{"nomad_release_bug", nomadReleaseBug, needsServers},

	{"orphaned_address", orphanedAddress, nil},
	{"keepalived_stopped", keepalivedStopped, []string{"orphaned_address"}},
	{"keepalived_fault", keepalivedFault, needsServers},
	{"keepalived_not_reloaded", keepalivedNotReloaded, needsServers},

	{"watcher_missing", watcherMissing, needsServers},
	{"watcher_unhealthy", watcherUnhealthy, nil},
	{"acl_missing", aclMissing, nil},
	{"watcher_failing", watcherFailing, needsVIPs},
	{"watcher_passive", watcherPassive, needsServers},

	{"steering_off", steeringOff, needsVIPs},
	{"track_dir_missing", trackDirMissing, nil},
	{"steering_setup", steeringSetup, nil},
	{"steering_unadvised", steeringUnadvised, []string{"servers_unreachable", "watcher_missing"}},
	{"steer_not_allowed", eachGroup(steerNotAllowed), needsServers},

	{"unknown_vip", eachGroup(unknownVIP), needsVIPs},
	{"vip_renamed", eachGroup(vipRenamed), needsServers},
	{"held_value", eachGroup(heldValue), needsServers},
	{"follow_invalid", eachGroup(followInvalid), needsServers},
	{"vip_task_invalid", eachGroup(vipTaskInvalid), needsServers},
	{"gate_not_prestart", eachGroup(gateNotPrestart), needsServers},
	{"share_not_sidecar", eachGroup(shareNotSidecar), needsServers},
	{"share_missing", eachGroup(shareMissing), needsServers},
	{"hostname_unsupported", eachGroup(hostnameUnsupported), needsServers},
	{"held_is_set", eachGroup(heldIsSet), needsServers},
	{"held_ambiguous", eachGroup(heldAmbiguous), needsServers},
	{"ports_unreachable", eachGroup(portsUnreachable), needsServers},
	{"disconnect_defeats_follow", eachGroup(disconnectDefeatsFollow), needsServers},

	{"copy_missing", copyMissing, needsVIPs},
	{"copies_not_distinct", eachGroup(copiesNotDistinct), needsServers},
	{"gate_bypassed", eachGroup(gateBypassed), needsServers},
	{"standby_update_stalls", eachGroup(standbyUpdateStalls), needsServers},
	{"drain_stalls", eachGroup(drainStalls), needsServers},
	{"run_update_stalls", eachGroup(runUpdateStalls), needsServers},
	{"run_check_restarts", eachGroup(runCheckRestarts), needsServers},
	{"run_kill_timeout", eachGroup(runKillTimeout), needsServers},
	{"run_follows", eachGroup(runFollows), needsServers},

	{"slow_leader_failover", slowLeaderFailover, nil},
	{"check_script_faults", checkScriptFaults, needsServers},
}

// Diagnose runs every check whose prerequisites hold.
func Diagnose(h Host) Diagnosis {
	d := Diagnosis{Findings: []Finding{}, NotChecked: append([]Gap{}, h.Unread...)}
	var failed []string
	hidden := map[string][]string{} // by the code that hides them
	for _, c := range checks {
		if i := slices.IndexFunc(failed, func(code string) bool { return slices.Contains(c.after, code) }); i >= 0 {
			hidden[failed[i]] = append(hidden[failed[i]], c.code)
			continue
		}
		for _, f := range c.find(h) {
			if f.Code = c.code; !slices.ContainsFunc(d.Findings, f.repeats) {
				d.Findings = append(d.Findings, f)
			}
			if f.Severity == Broken && !slices.Contains(failed, c.code) {
				failed = append(failed, c.code)
			}
		}
	}
	for _, code := range failed {
		if len(hidden[code]) > 0 {
			d.NotChecked = append(d.NotChecked, Gap{What: strings.Join(hidden[code], ", "), Why: "mend " + code + " first"})
		}
	}
	// Broken comes before advice.
	slices.SortStableFunc(d.Findings, func(a, b Finding) int { return strings.Compare(string(b.Severity), string(a.Severity)) })
	d.OK = len(failed) == 0
	return d
}
