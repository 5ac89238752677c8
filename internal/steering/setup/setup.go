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
// peerPriorities has the configured priority of each other host, as far as it
// is known. Every host is taken to use the same weight.
func Check(instance keepalived.Instance, name, trackDir string, peerPriorities []int) []Change {
	path := filepath.Join(trackDir, name)
	hosts := newPriorities(instance.Priority, peerPriorities)
	files := filesAt(slices.Concat(instance.TrackFiles, instance.DroppedTrackFiles), path)

	var changes []Change
	weight := hosts.bestWeight()
	if len(files) == 0 {
		changes = append(changes, addFile(instance, name, path, weight))
		changes = append(changes, changePriority(instance, hosts, weight)...)
	} else {
		present := judgeFile(files[0], hosts)
		if present == (flaw{}) {
			weight = files[0].Weight
		}
		changes = changeFile(instance, files[0], hosts, present, weight)
		for _, extra := range files[1:] {
			changes = append(changes, Change{
				Problem: fmt.Sprintf("%s is tracked a second time, as %s, and the weights add up", word(path), word(extra.Name)),
				Lines:   []string{deleteEntry(instance, extra)},
				Broken:  true,
			})
		}
	}

	changes = append(changes, changeScripts(instance, hosts.highestFit(weight))...)
	if instance.SyncGroup != "" && !instance.SyncGroupKeepsWeights {
		changes = append(changes, Change{
			Problem: fmt.Sprintf("keepalived ignores the weights of the members of %s", syncGroup(instance)),
			Lines:   []string{"# In " + syncGroup(instance) + ", add:", "sync_group_tracking_weight"},
			Broken:  true,
		})
	}
	return changes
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

// changeFile gives a file that the instance lists the weight, and the host a
// priority to suit. present is what is wrong with the file as it is.
func changeFile(instance keepalived.Instance, file keepalived.TrackFile, hosts priorities, present flaw, weight int) []Change {
	// A weight in the list overrides that of the block, so this is right wherever the old one is.
	entry := fmt.Sprintf("    %s weight %d", word(file.Name), weight)
	if file.Reverse {
		entry += " noreverse"
	}
	lines := []string{
		fmt.Sprintf("# In %s, in place of any line for %s in track_file:", vrrpInstance(instance), word(file.Name)),
		"track_file {", entry, "}",
	}

	priority := changePriority(instance, hosts, weight)
	switch {
	case file.Inherited:
		problem := fmt.Sprintf("%s tracks %s for all its members, and each needs a file of its own", syncGroup(instance), word(file.Name))
		return append([]Change{{problem, append([]string{deleteEntry(instance, file)}, lines...), true}}, priority...)
	case weight == file.Weight && !file.Reverse:
		return priority
	}
	// The new priority is needed only as much as the new weight is.
	for i := range priority {
		priority[i].Broken = present.broken
	}
	problem := fmt.Sprintf("%s; use weight %d on every host", present.problem, weight)
	return append([]Change{{problem, lines, present.broken}}, priority...)
}

// changePriority returns no change if the priorities suit the weight.
func changePriority(instance keepalived.Instance, hosts priorities, weight int) []Change {
	found := hosts.judge(weight)
	if found.problem == "" {
		return nil
	}
	priority, advice := hosts.suggest()
	return []Change{{
		Problem: found.problem + "; " + advice,
		Lines: []string{
			"# In " + vrrpInstance(instance) + ", in place of this host's priority:",
			"priority " + strconv.Itoa(priority),
		},
		Broken: found.broken,
	}}
}

// changeScripts keeps scripts that raise the priority from lifting a fit host to
// that of a move's target. The opposite weight tells hosts apart by as much.
func changeScripts(instance keepalived.Instance, highestFit int) []Change {
	var entries []string
	for _, script := range instance.Scripts {
		if script.Weight > 0 {
			highestFit += script.Weight
			entries = append(entries, fmt.Sprintf("    %s weight %d", word(script.Name), -script.Weight))
		}
	}
	if highestFit < topPriority {
		return nil
	}
	return []Change{{
		Problem: fmt.Sprintf("scripts with a positive weight lift a fit host to %d, where the target of a move cannot beat it; let them lower the priority when they fail instead", topPriority),
		Lines:   slices.Concat([]string{"# In place of the lines for these scripts in track_script, on every host:"}, entries),
	}}
}

func deleteEntry(instance keepalived.Instance, file keepalived.TrackFile) string {
	owner := vrrpInstance(instance)
	if file.Inherited {
		owner = syncGroup(instance)
	}
	return fmt.Sprintf("# In %s, delete the line for %s from track_file.", owner, word(file.Name))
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
