package status

import (
	"slices"
)

// ProblemCode names a kind of problem. A VIP's state and a stuck allocation's
// reason are codes too.
type ProblemCode string

// The codes that are neither a state nor a watcher's reason.
const (
	ProblemNomadUnread      ProblemCode = "nomad_unread"
	ProblemNoVIPs           ProblemCode = "no_vips"
	ProblemFlapping         ProblemCode = "flapping"
	ProblemNoCandidate      ProblemCode = "no_ready_candidate"
	ProblemUnreadySuccessor ProblemCode = "successor_not_ready"
	ProblemHolderSilent     ProblemCode = "holder_silent"
	ProblemNodeAddress      ProblemCode = "vip_as_node_address"
	ProblemUnknownVIP       ProblemCode = "unknown_vip"
	ProblemRenamedVIP       ProblemCode = "vip_renamed"
	ProblemConfig           ProblemCode = "config_unreadable"
	ProblemPlugin           ProblemCode = "plugin_unhealthy"
	ProblemNoWatcher        ProblemCode = "watcher_missing"
	ProblemDrain            ProblemCode = "drain_stalls"
	ProblemStopOverdue      ProblemCode = "stop_overdue"
	ProblemSameName         ProblemCode = "duplicate_node_name"
)

// problem adds a line, unless that is already there.
func (s *Status) problem(code ProblemCode, line string) {
	if !slices.Contains(s.Problems, line) {
		s.Problems, s.ProblemCodes = append(s.Problems, line), append(s.ProblemCodes, code)
	}
}
