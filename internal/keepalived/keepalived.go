// Package keepalived reads keepalived.conf as keepalived 2.2 does, quirks
// included, to learn which addresses each vrrp_instance moves.
//
// Text passes through three stages. The includer yields the lines of the
// files. The scanner applies conditionals, variables and loops to them and cuts
// them into statements. The parser follows the blocks that the statements form.
//
// The files hold passwords, so a message quotes at most one word of them.
//
// Besides the differences from keepalived in docs/keepalived-syntax.md, it has these:
//   - The main file's path is a plain name, not a glob. So is a malformed wildcard in an include.
//   - An include after @id, or out of a variable, is read once, where keepalived reads it
//     twice. One in the middle of a multi-line variable is refused.
//   - After a malformed ~LST, keepalived 2.2.7 can lose the loops that follow. Here only
//     that line is skipped.
//   - An interface that ${_ENV} gives is unknown, and such a priority is taken to be 100.
//   - Addresses stay in file order when there are more than one advertisement can carry.
//     keepalived moves the excess last.
//   - A link that only a virtual route or rule names is not counted among those whose
//     loss means FAULT.
package keepalived

import (
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/printable"
)

// DefaultPath is where a packaged keepalived looks for its configuration.
const DefaultPath = "/etc/keepalived/keepalived.conf"

// Where a keepalived that is built from source is installed, and looks first.
const (
	localProgram = "/usr/local/sbin/keepalived"
	localPath    = "/usr/local" + DefaultPath
)

// DefaultFile returns the file that this host's keepalived reads without -f.
// That is the one under /usr/local if it is the only one, or if keepalived
// itself is installed there, and otherwise DefaultPath.
func DefaultFile() string { return defaultFile(hostFiles{}) }

func defaultFile(files fs.StatFS) string {
	exists := func(path string) bool {
		_, err := files.Stat(path)
		return err == nil
	}
	if exists(localPath) && (exists(localProgram) || !exists(DefaultPath)) {
		return localPath
	}
	return DefaultPath
}

// Position is a line of a file, counted from 1.
type Position struct {
	File string
	Line int
}

// String returns "file:line".
func (p Position) String() string {
	return fmt.Sprintf("%s:%d", printable.Line(p.File), p.Line)
}

// Instance is a vrrp_instance.
type Instance struct {
	// Name is as written, and may hold any character.
	Name string
	// Addresses lists virtual_ipaddress and then virtual_ipaddress_excluded,
	// in file order, each address once and without a zone.
	Addresses []netip.Addr
	// Interface is where VRRP runs, and where an address with no entry in Links
	// is put: on that link, or on one that use_vmac or use_ipvlan stands on it.
	// It is empty if the files do not tell.
	Interface string
	// Links has the dev of each address whose first line gives one. That address
	// too may be on a VMAC link that stands on the one named.
	Links map[netip.Addr]string
	// Placement is saved with the VIP, and not a second time here.
	Placement Placement `json:"-"`

	// Priority is before any weight. If none is given it is 100, or 255 with
	// state MASTER.
	Priority int

	// Strict is strict_mode or vrrp_strict, under which keepalived ignores
	// authentication and higher_prio_send_advert.
	Strict bool
	// NoAccept means that keepalived drops the packets to the addresses, unless
	// Priority is 255. It comes from no_accept or from strict mode.
	NoAccept bool

	// SyncGroup names the instance's vrrp_sync_group, or is empty. When one
	// member is in FAULT, all are.
	SyncGroup   string
	SyncGroupAt Position
	// SyncGroupKeepsWeights is the group's sync_group_tracking_weight.
	SyncGroupKeepsWeights bool

	// Scripts lists what the instance tracks, and then what its sync group does.
	Scripts []Script
	// ConfiguredScripts is what Scripts would be if no sync group or priority 255
	// made keepalived ignore weights.
	ConfiguredScripts []Script
	// TrackFiles is in the same order. It lacks the files that only another
	// member of the sync group tracks.
	TrackFiles []TrackFile
	// DroppedTrackFiles are in the instance's list, but keepalived ignores them
	// because they have a weight, which a sync group or priority 255 rules out.
	DroppedTrackFiles []TrackFile
	// TrackedLinks lists, sorted, the links whose loss means FAULT: Interface
	// unless dont_track_primary, each dev without no_track, track_interface
	// without a weight, and all those of the rest of the sync group.
	TrackedLinks []string
	// TracksUnseen means that something besides TrackedLinks and readable files
	// can cause FAULT, here or elsewhere in the sync group: a script, process or
	// BFD session without a weight, a link tracked in reverse, or a link or file
	// that the configuration does not name in full.
	TracksUnseen bool

	At Position
}

// Script is a vrrp_script as one instance tracks it.
type Script struct {
	Name, Command string
	// Weight is the one in effect for that instance. At 0, a failure of the
	// script puts the instance in FAULT.
	Weight int
	// Inherited means that the sync group's list names the script.
	Inherited bool
	// At is the vrrp_script line.
	At Position
}

// TrackFile is a track_file as one instance tracks it.
type TrackFile struct {
	// Path is as written, and so may be relative to keepalived's directory.
	Name, Path string
	// Weight is the one in effect for that instance. keepalived adds the
	// file's value times Weight to the priority.
	Weight int
	// Reverse negates Weight or, at weight 0, makes 0 the failing value.
	Reverse bool
	// Inherited means that the sync group's list names the file, so that its
	// value counts for every member.
	Inherited bool
	// At is the line of the top-level block.
	At Position
}

// Faults reports whether value in the file puts the instance in FAULT. To
// keepalived, a file that is missing or empty holds 0.
func (f TrackFile) Faults(value int) bool {
	if f.Weight == 0 {
		return (value != 0) != f.Reverse
	}
	change := min(max(value, -faultWeight), faultWeight) * f.Weight
	if f.Reverse {
		change = -change
	}
	return change <= -faultWeight
}

// Config is what keepalived makes of its files.
type Config struct {
	// Instances is in file order, without those that have no address.
	Instances []Instance
	// Timings is by the instance's name.
	Timings map[string]Timing
	// Warnings tells what was skipped, each as "file:line: cause". Past 100,
	// a last one counts the rest.
	Warnings []string
}

// Read reads the configuration at path. id is what keepalived is given with
// -i; empty means the short host name.
//
// The Inputs are valid even with an error, and tell when to try again.
func Read(path, id string) (Config, Inputs, error) {
	var host string
	if id == "" {
		var err error
		if host, err = os.Hostname(); err != nil {
			return Config{}, Inputs{}, fmt.Errorf("reading the host name: %w", err)
		}
		id, _, _ = strings.Cut(host, ".")
	}
	config, inputs, err := read(hostFiles{}, path, id)
	inputs.host = host
	return config, inputs, err
}

func read(files fs.StatFS, path, id string) (Config, Inputs, error) {
	rep := &report{counts: map[string]int{}}
	rec := &recorder{Inputs: Inputs{files: files, results: map[lookup]result{}}}
	inc := &includer{report: rep, recorder: rec}
	inc.openMain(path)
	config, err := inc.config(id)
	return config, rec.Inputs, err
}

// config parses the lines that the includer yields.
func (in *includer) config(id string) (Config, error) {
	rep := in.report
	instances, timings := parse(&scanner{report: rep, includer: in, id: id, variables: builtIns(id)})
	if len(instances) == 0 && rep.suspect != nil {
		rep.failWith(fmt.Errorf("%w; no VIP is left", rep.suspect))
	}
	if rep.err != nil {
		return Config{}, rep.err
	}
	return Config{Instances: instances, Timings: timings, Warnings: rep.allWarnings()}, nil
}
