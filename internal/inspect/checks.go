package inspect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/inspect/page"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

// Severity says whether a finding keeps nomad-vip from working.
type Severity string

// The severities.
const (
	Broken Severity = "broken"
	Advice Severity = "advice"
	// remark is a note under the tables of `status`. Every other finding there is a problem.
	remark Severity = "note"
)

// Finding is one thing that is wrong. Its Code is stable; its words are not.
type Finding struct {
	Code     string   `json:"code"`
	Severity Severity `json:"severity"`
	Evidence string   `json:"evidence"`
	Fix      string   `json:"fix"`
	// Lines are to be pasted into keepalived.conf. Comments among them say where.
	Lines []string `json:"lines,omitempty"`

	// statusCode replaces the check's code in `status`.
	statusCode string
	// doctorOnly keeps a finding of a shared check out of `status`.
	doctorOnly bool
}

// examination is one check under way. It collects what the check finds in the snapshot.
type examination struct {
	*Snapshot
	// subject starts the evidence of each finding.
	subject string
	found   []*Finding
}

// add returns the finding as it is kept, for a check that has more to set.
func (exam *examination) add(f Finding) *Finding {
	f.Evidence = exam.subject + f.Evidence
	exam.found = append(exam.found, &f)
	return &f
}

func (exam *examination) broken(evidence, fix string) *Finding {
	return exam.add(Finding{Severity: Broken, Evidence: evidence, Fix: fix})
}

func (exam *examination) advice(evidence, fix string) *Finding {
	return exam.add(Finding{Severity: Advice, Evidence: evidence, Fix: fix})
}

// problem and note are the findings that only `status` has.
func (exam *examination) problem(code, line string) { exam.broken(line, "").statusCode = code }
func (exam *examination) note(line string)          { exam.add(Finding{Severity: remark, Evidence: line}) }

// eachGroup turns a check of one group into a check of them all.
func eachGroup(find func(*examination, model.Group)) func(*examination) {
	return func(exam *examination) {
		for _, g := range exam.groups() {
			exam.subject = page.Group(g) + ": "
			find(exam, g)
		}
	}
}

// eachVIP does the same for a check of one VIP.
func eachVIP(find func(*examination, VIP)) func(*examination) {
	return func(exam *examination) {
		for _, v := range exam.vips {
			find(exam, v)
		}
	}
}

// view says which commands run a check.
type view int

const (
	inStatus view = 1 << iota
	inDoctor
	inBoth = inStatus | inDoctor
)

// check looks for the findings of one code. A check with no code gives each finding its own.
type check struct {
	code string
	in   view
	find func(*examination)
	// after names earlier checks. If one of them finds something broken, this one is
	// skipped, because its findings would only follow from that.
	after []string
}

var (
	needsServers = []string{"servers_unreachable"}
	needsVIPs    = []string{"servers_unreachable", "plugin_not_loaded", "plugin_unhealthy", "no_vips"}
)

var checks = []check{
	{"nomad_unread", inStatus, unread, nil},
	{"servers_unreachable", inDoctor, serversUnreachable, nil},
	{"plugin_not_loaded", inDoctor, pluginNotLoaded, needsServers},
	{"plugin_unhealthy", inBoth, pluginUnhealthy, needsServers},
	{"no_vips", inBoth, noVIPs, needsVIPs},
	{"host_unknown", inBoth, hostUnknown, needsServers},
	{"vip_disagreement", inDoctor, vipDisagreement, needsServers},
	{"duplicate_node_name", inBoth, duplicateNodeName, needsServers},
	{"vip_as_node_address", inBoth, vipAsNodeAddress, nil},
	{"vip_held_everywhere", inDoctor, vipHeldEverywhere, needsServers},
	{"rpc_from_vip", inDoctor, rpcFromVIP, []string{"servers_unreachable", "vip_as_node_address"}},
	{"nomad_release_bug", inDoctor, nomadReleaseBug, needsServers},

	{"orphaned_address", inDoctor, orphanedAddress, nil},
	{"keepalived_stopped", inDoctor, keepalivedStopped, []string{"orphaned_address"}},
	{"keepalived_fault", inDoctor, keepalivedFault, needsServers},
	{"keepalived_not_reloaded", inDoctor, keepalivedNotReloaded, needsServers},

	{"watcher_missing", inBoth, watcherMissing, needsServers},
	{"watcher_unhealthy", inDoctor, watcherUnhealthy, nil},
	{"acl_missing", inDoctor, aclMissing, nil},
	{"watcher_failing", inDoctor, watcherFailing, needsVIPs},
	{"watcher_passive", inDoctor, watcherPassive, needsServers},

	{"steering_off", inDoctor, steeringOff, needsVIPs},
	{"track_dir_missing", inDoctor, trackDirMissing, nil},
	{"steering_setup", inDoctor, steeringSetup, nil},
	{"steering_failing", inBoth, steeringFailing, needsServers},
	{"steering_unadvised", inDoctor, steeringUnadvised, []string{"servers_unreachable", "watcher_missing"}},
	{"steer_not_allowed", inDoctor, eachGroup(steerNotAllowed), needsServers},

	{"unknown_vip", inBoth, eachGroup(unknownVIP), needsVIPs},
	{"vip_renamed", inBoth, eachGroup(vipRenamed), needsServers},
	{"held_value", inDoctor, eachGroup(heldValue), needsServers},
	{"follow_invalid", inDoctor, eachGroup(followInvalid), needsServers},
	{"vip_task_invalid", inDoctor, eachGroup(vipTaskInvalid), needsServers},
	{"gate_not_prestart", inDoctor, eachGroup(gateNotPrestart), needsServers},
	{"share_not_sidecar", inDoctor, eachGroup(shareNotSidecar), needsServers},
	{"share_missing", inDoctor, eachGroup(shareMissing), needsServers},
	{"hostname_unsupported", inDoctor, eachGroup(hostnameUnsupported), needsServers},
	{"held_is_set", inDoctor, eachGroup(heldIsSet), needsServers},
	{"held_ambiguous", inDoctor, eachGroup(heldAmbiguous), needsServers},
	{"ports_unreachable", inDoctor, eachGroup(portsUnreachable), needsServers},
	{"disconnect_defeats_follow", inDoctor, eachGroup(disconnectDefeatsFollow), needsServers},

	{"copy_missing", inDoctor, copyMissing, needsVIPs},
	{"copies_not_distinct", inDoctor, eachGroup(copiesNotDistinct), needsServers},
	{"gate_bypassed", inDoctor, eachGroup(gateBypassed), needsServers},
	{"standby_update_stalls", inDoctor, eachGroup(standbyUpdateStalls), needsServers},
	{"drain_stalls", inDoctor, eachGroup(drainStalls), needsServers},
	{"run_update_stalls", inDoctor, eachGroup(runUpdateStalls), needsServers},
	{"run_update_stalls", inDoctor, eachGroup(runCanary), needsServers},
	{"run_check_restarts", inDoctor, eachGroup(runCheckRestarts), needsServers},
	{"run_kill_timeout", inDoctor, eachGroup(runKillTimeout), needsServers},
	{"run_stop_signal", inDoctor, eachGroup(runStopSignal), needsServers},
	{"run_follows", inDoctor, eachGroup(runFollows), needsServers},
	{"lease_setup", inDoctor, eachGroup(leaseUnprepared), needsServers},
	{"lease_setup", inDoctor, eachGroup(leaseAtRisk), needsServers},
	{"needs_servers", inDoctor, eachGroup(needsItsServers), needsServers},
	{"service_lists_standbys", inDoctor, eachGroup(serviceListsStandbys), needsServers},

	{"", inStatus, eachVIP(holderAndFailover), nil},
	{"orphaned_address", inStatus, reportedOrphans, nil},
	{"flapping", inStatus, eachVIP(flapping), nil},
	{"", inStatus, eachVIP(steeringNotes), nil},
	{"no_copy_in_step", inStatus, noCopyInStep, nil},
	{"", inStatus, stuckJobs, nil},
	{"drain_stalls", inStatus, drainOverdue, nil},
	{"stop_overdue", inStatus, stopOverdue, nil},
	{"slow_leader_failover", inDoctor, slowLeaderFailover, nil},
	{"slow_failover", inDoctor, slowFailover, needsServers},
	{"check_script_faults", inDoctor, checkScriptFaults, needsServers},
}

// check runs a view's checks, and also returns those that a finding has hidden.
func (snap *Snapshot) check(in view) (findings []Finding, gaps []Gap) {
	findings = []Finding{}
	var failed []string
	hidden := map[string][]string{} // by the code that hides them
	for _, c := range where(checks, func(c check) bool { return c.in&in != 0 }) {
		if i := slices.IndexFunc(failed, func(code string) bool { return slices.Contains(c.after, code) }); i >= 0 {
			hidden[failed[i]] = slices.Compact(append(hidden[failed[i]], c.code))
			continue
		}
		exam := examination{Snapshot: snap}
		c.find(&exam)
		for _, f := range exam.found {
			if f.Code = c.code; in == inStatus {
				f.Code = cmp.Or(f.statusCode, c.code)
			}
			repeats := slices.ContainsFunc(findings, func(other Finding) bool { return f.Code == other.Code && f.Evidence == other.Evidence })
			if repeats || f.doctorOnly && in == inStatus {
				continue
			}
			if findings = append(findings, *f); f.Severity == Broken && !slices.Contains(failed, c.code) {
				failed = append(failed, c.code)
			}
		}
	}
	for _, code := range failed {
		if len(hidden[code]) > 0 {
			gaps = append(gaps, Gap{What: strings.Join(hidden[code], ", "), Why: "mend " + code + " first"})
		}
	}
	return findings, gaps
}
