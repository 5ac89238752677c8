// Package setup tells whether a vrrp_instance is set up for steering, and
// if not, which lines of keepalived.conf to add or change. It reads no file.
//
// The plugin steers by writing a value to a file that keepalived tracks: 0 for
// no opinion, 1 on a fit host, 2 on the target of a move, -1 on a host that is
// draining or failing, and -254 for the short FAULT of a handover. keepalived
// adds the value times a weight to the priority, and keeps the sum within 1 to 254.
package setup

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
)

// Change is one edit of keepalived.conf.
type Change struct {
	// Problem is one line of text.
	Problem string
	// Lines are in keepalived's syntax. Comments among them say where they go.
	// There are none if only other hosts need the edit.
	Lines []string
	// Broken means that steering cannot work without the change. Otherwise it
	// is only slower or less certain.
	Broken bool
}

// Weight returns the weight with which the instance tracks the file at path,
// and whether it is safe to steer by it. It is not if the file is tracked twice
// or in reverse, or if the weight is not positive or makes -1 a FAULT.
func Weight(instance keepalived.Instance, path string) (int, bool) {
	files := filesAt(instance.TrackFiles, path)
	if len(files) != 1 || !usable(files[0]) {
		return 0, false
	}
	return files[0].Weight, true
}

func usable(file keepalived.TrackFile) bool {
	return file.Weight > 0 && !file.Reverse && !file.Faults(-1)
}

func filesAt(files []keepalived.TrackFile, path string) []keepalived.TrackFile {
	return slices.DeleteFunc(slices.Clone(files), func(file keepalived.TrackFile) bool {
		return filepath.Clean(file.Path) != filepath.Clean(path)
	})
}

// Check returns the changes after which the instance is steered by the file
// trackDir/name, or none if it is already. They belong together: make them all.
//
// self is the instance's host, and peers are the others whose priority is known.
// Every host is taken to use the same weight.
func Check(instance keepalived.Instance, name, trackDir string, self Host, peers []Host) []Change {
	path := filepath.Join(trackDir, name)
	hosts := newPriorities(self, peers)
	files := filesAt(slices.Concat(instance.TrackFiles, instance.DroppedTrackFiles), path)
	// A name that is in both the instance's list and its group's counts once.
	files = slices.CompactFunc(files, func(a, b keepalived.TrackFile) bool { return a.Name == b.Name })

	var changes []Change
	var present flaw
	weight := hosts.bestWeight()
	if len(files) == 0 {
		changes = append(changes, addFile(instance, name, path, weight))
	} else {
		if present = judgeFile(files[0], hosts); present == (flaw{}) {
			weight = files[0].Weight
		}
		changes = changeFile(instance, files[0], present, weight)
		for _, extra := range files[1:] {
			changes = append(changes, Change{
				Problem: fmt.Sprintf("%s is tracked a second time, as %s, and the weights add up", word(path), word(extra.Name)),
				Lines:   []string{deleteEntry(instance, extra)},
				Broken:  true,
			})
		}
	}

	planned := hosts.plan(weight)
	if found := hosts.judge(weight); found != (flaw{}) {
		change := Change{Problem: found.problem + "; " + hosts.describe(weight), Broken: found.broken}
		if len(files) > 0 { // what counts is whether the present weight works
			change.Broken = present.broken
		}
		if own := planned[slices.Index(hosts, self)]; own != self.Priority {
			change.Lines = []string{"# In " + vrrpInstance(instance) + ", in place of this host's priority:", "priority " + strconv.Itoa(own)}
		}
		changes = append(changes, change)
	}
	if instance.NoAccept {
		changes = append(changes, Accept(instance))
	}
	changes = append(changes, changeScripts(instance, slices.Max(planned)+weight)...)
	if instance.SyncGroup != "" && !instance.SyncGroupKeepsWeights {
		changes = append(changes, Change{
			Problem: fmt.Sprintf("keepalived ignores the weights of the members of %s", syncGroup(instance)),
			Lines:   []string{"# In " + syncGroup(instance) + ", add:", "sync_group_tracking_weight"},
			Broken:  true,
		})
	}
	return changes
}

// Accept returns the change after which keepalived lets packets reach the VIP
// at any priority. It is for an instance with NoAccept.
func Accept(instance keepalived.Instance) Change {
	cause, lines := "no_accept", []string{"# In " + vrrpInstance(instance) + ", in place of any no_accept:", "accept"}
	if instance.Strict {
		// Once this host used authentication, it and its strict peers would reject each other's adverts.
		cause, lines = "strict mode", append(lines, "strict_mode false",
			"# Delete any other strict_mode there, and any authentication block, which strict mode ignores.")
	}
	drops := instance.Priority != keepalived.OwnerPriority
	if drops {
		lines = append(lines, "# If this host has the VIP now, restart keepalived: a reload leaves its firewall rule in place.")
	}
	return Change{fmt.Sprintf("with %s, keepalived drops the packets to the VIP on a holder whose priority is not 255", cause), lines, drops}
}

func addFile(instance keepalived.Instance, name, path string, weight int) Change {
	// Of two blocks with one name, keepalived uses the first.
	for slices.ContainsFunc(slices.Concat(instance.TrackFiles, instance.DroppedTrackFiles), func(file keepalived.TrackFile) bool { return file.Name == name }) {
		name += "_steering"
	}
	return Change{
		Problem: fmt.Sprintf("%s does not track %s", vrrpInstance(instance), word(path)),
		Lines: []string{
			"# Above " + vrrpInstance(instance) + ", add:",
			"# (Up to keepalived 2.0.20, this block is called vrrp_track_file.)",
			"track_file " + word(name) + " {",
			"    file " + word(path),
			"    weight " + strconv.Itoa(weight),
			"}",
			"# In " + vrrpInstance(instance) + ", add:",
			"track_file {",
			"    " + word(name),
			"}",
		},
		Broken: true,
	}
}

func judgeFile(file keepalived.TrackFile, hosts priorities) flaw {
	if !usable(file) {
		return flaw{fmt.Sprintf("track_file %s needs a weight from 1 to 253 that is not reversed", word(file.Name)), true}
	}
	return hosts.judge(file.Weight)
}

// changeFile gives a file that the instance lists the weight. present is what is
// wrong with the file as it is.
func changeFile(instance keepalived.Instance, file keepalived.TrackFile, present flaw, weight int) []Change {
	// A weight in the list overrides that of the block, so this is right wherever the old one is.
	entry := fmt.Sprintf("    %s weight %d", word(file.Name), weight)
	if file.Reverse {
		entry += " noreverse"
	}
	lines := []string{
		fmt.Sprintf("# In %s, in place of any line for %s in track_file:", vrrpInstance(instance), word(file.Name)),
		"track_file {", entry, "}",
	}

	switch {
	case file.Inherited:
		problem := fmt.Sprintf("%s tracks %s for all its members, and each needs a file of its own", syncGroup(instance), word(file.Name))
		return []Change{{problem, append([]string{deleteEntry(instance, file)}, lines...), true}}
	case weight == file.Weight && !file.Reverse:
		return nil
	}
	return []Change{{fmt.Sprintf("%s; use weight %d on every host", present.problem, weight), lines, present.broken}}
}

// changeScripts keeps scripts that raise the priority from lifting a fit host to
// that of a move's target. The opposite weight tells hosts apart by as much.
// It includes the weights that take effect only after the other changes.
func changeScripts(instance keepalived.Instance, highestFit int) []Change {
	var lines []string
	for _, script := range instance.ConfiguredScripts {
		if script.Weight > 0 {
			highestFit += script.Weight
			lines = append(lines,
				fmt.Sprintf("# In %s, in place of the line for %s in track_script:", listOwner(instance, script.Inherited), word(script.Name)),
				"track_script {", fmt.Sprintf("    %s weight %d", word(script.Name), -script.Weight), "}")
		}
	}
	if highestFit < topPriority {
		return nil
	}
	return []Change{{
		Problem: fmt.Sprintf("scripts with a positive weight lift a fit host to %d, where the target of a move cannot beat it; on every host, let them lower the priority when they fail instead", topPriority),
		Lines:   lines,
	}}
}

func deleteEntry(instance keepalived.Instance, file keepalived.TrackFile) string {
	return fmt.Sprintf("# In %s, delete the line for %s from track_file.", listOwner(instance, file.Inherited), word(file.Name))
}

// listOwner names the block whose list has a script or a file.
func listOwner(instance keepalived.Instance, inherited bool) string {
	if inherited {
		return syncGroup(instance)
	}
	return vrrpInstance(instance)
}

func vrrpInstance(instance keepalived.Instance) string {
	return fmt.Sprintf("vrrp_instance %s (%s)", word(instance.Name), instance.At)
}

func syncGroup(instance keepalived.Instance) string {
	return fmt.Sprintf("vrrp_sync_group %s (%s)", word(instance.SyncGroup), instance.SyncGroupAt)
}

// word quotes text that keepalived would split or a terminal would interpret.
func word(text string) string {
	if quoted := strconv.Quote(text); len(quoted) != len(text)+2 || strings.ContainsAny(text, " #!{}") {
		return quoted
	}
	return text
}
