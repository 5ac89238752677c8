// Package verdict has the words that say how an allocation stands with its VIP.
package verdict

// Reason says why an allocation is, or is not, acted on. The same word appears
// in logs, metrics, `status` and the manual.
type Reason string

// Reasons for an allocation that follows a VIP.
const (
	InPlace             Reason = "in_place"
	AwaitingServers     Reason = "awaiting_servers"     // misplaced by the kernel, not yet by the servers
	ServersBehind       Reason = "servers_behind"       // misplaced by the servers, not by the kernel
	AwaitingCluster     Reason = "awaiting_cluster"     // the other nodes have yet to be read
	AwaitingDestination Reason = "awaiting_destination" // the new holder may yet tell the servers
	Misplaced           Reason = "misplaced"            // it is stopped
	Stopping            Reason = "stopping"             // it has been, or its main tasks have ended
	AwaitingPlacement   Reason = "awaiting_placement"   // an ended allocation's place is empty, and Nomad may not fill it
	NoDestination       Reason = "no_destination"
	NoRoom              Reason = "no_room"          // the nodes that would do are full, or its port is taken there
	ConstraintUnmet     Reason = "constraint_unmet" // they fail another constraint, or lack a driver or volume
	NoHostNetwork       Reason = "no_host_network"
	ServersStale        Reason = "servers_stale" // awaiting_servers or servers_behind has lasted too long
	DeploymentHalted    Reason = "deployment_halted"
	FollowOff           Reason = "follow_off"
	FollowInvalid       Reason = "follow_invalid"
)

// Reasons for an allocation with a gate.
const (
	Active          Reason = "active"
	Standby         Reason = "standby"
	Starting        Reason = "starting"
	GateOpen        Reason = "gate_open"   // past its gate without the VIP: it is restarted
	GateJammed      Reason = "gate_jammed" // an earlier restart left it pending: it is restarted
	Restarting      Reason = "restarting"  // it has been
	GuardEnding     Reason = "guard_ending"
	ReportLost      Reason = "report_lost"    // the servers show a gate or guard that must have ended
	EndUnreported   Reason = "end_unreported" // it has ended unknown to the servers: it is stopped
	GateNotPrestart Reason = "gate_not_prestart"
	VIPAmbiguous    Reason = "vip_ambiguous" // its name has a variable, and the plugin has not said what it means
)

// Reasons for an allocation that waits inside `nomad-vip run`. It can also be Active.
const (
	Ready      Reason = "ready"
	Running    Reason = "running" // active or ready: the watcher cannot tell which VIP it means
	NotRunning Reason = "not_running"

	NotReady      Reason = "not_ready"      // its -ready fails
	OutOfStep     Reason = "out_of_step"    // its data is not good enough for a primary
	ForeignData   Reason = "foreign_data"   // its data is from before the job began afresh, and replication would overwrite it
	AwaitingLease Reason = "awaiting_lease" // another copy's lease stands, or the last primary may yet return
	LeaseUnknown  Reason = "lease_unknown"  // Nomad's servers do not answer it, or refuse it
)

// Reasons for any allocation.
const (
	BackingOff     Reason = "backing_off"
	ReadingUnknown Reason = "reading_unknown"
	VIPUnwatched   Reason = "vip_unwatched"
	Unplaced       Reason = "unplaced"   // it has ended, and its group runs on no node
	NoCopy         Reason = "no_copy"    // a gated or `run` group has no allocation on a candidate; only `status` can tell
	Unreported     Reason = "unreported" // only its run could tell whether it serves, and has not
	CrashLoop      Reason = "crash_loop"
)

// Progress sorts the reasons by what they ask of an operator.
type Progress string

// The kinds of progress.
const (
	Settled Progress = "in place" // nothing is to be done
	Moving  Progress = "moving"   // it will settle by itself
	Stuck   Progress = "stuck"    // it will not, until something else changes
)

// Progress returns the reason's kind.
func (r Reason) Progress() Progress {
	switch r {
	case InPlace, FollowOff, Active, Standby, Ready, Running:
		return Settled
	case NoDestination, DeploymentHalted, FollowInvalid, GateNotPrestart, VIPUnwatched, VIPAmbiguous, BackingOff, CrashLoop,
		NoRoom, ConstraintUnmet, NoHostNetwork, ServersStale, Unplaced, NoCopy, LeaseUnknown, ForeignData:
		return Stuck
	default:
		return Moving
	}
}

// Serves reports whether an allocation with this reason does its work now.
func (r Reason) Serves() bool {
	return r == InPlace || r == FollowOff || r == ServersBehind || r == Active || r == Running
}
