package keepalived

import (
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"
)

// election is "PRIORITY [FILE:WEIGHT[r]...]".
func election(in Instance) string {
	text := fmt.Sprint(in.Priority)
	for _, file := range in.TrackFiles {
		if text += fmt.Sprintf(" %s:%d", file.Name, file.Weight); file.Reverse {
			text += "r"
		}
	}
	return text
}

// subject is instance a, the one that the cases below look at.
func subject(body ...string) string { return vrrp("a", append(body, vips("192.0.2.1"))...) }

func group(body ...string) string {
	return block("vrrp_sync_group g", append(body, "group { a b }")...)
}

func fileList(entries ...string) string { return block("track_file", entries...) }

var threeFiles = block("track_file f", "file /run/f") +
	block("vrrp_track_file g", "file /run/g", "file /run/other", "weight 150", "weight 3") +
	block("track_file h", "file /run/h", "weight -2 reverse")

// electionForms give the election of instance a. The e2e test holds each one
// against the real program.
var electionForms = []form{
	{name: "defaults", conf: subject(), want: "100"},
	{name: "last priority", conf: subject("priority 5", "priority 254", "nopreempt"), want: "254"},
	{name: "priority out of range", conf: subject("state MASTER", "priority 256"), want: "100"},
	{name: "MASTER is the owner", conf: subject("state MASTER", "nopreempt"), want: "255"},
	{name: "MASTER stays", conf: subject("state MASTER", "state BACKUP"), want: "255"},
	{name: "priority after MASTER", conf: subject("state MASTER", "priority 9", "preempt"), want: "9"},
	{name: "priority before MASTER", conf: subject("priority 9", "strict_mode off", "state MASTER"), want: "9"},
	{name: "file weights", conf: threeFiles + subject(fileList("f", "g", "h", "f weight 9")), want: "100 f:1 g:150 h:-2r"},
	{name: "overrides", conf: threeFiles + subject(fileList("f weight 0 reverse", "g weight 255", "h weight 254 noreverse")), want: "100 f:0r g:150 h:254"},
	{name: "bad entries", conf: threeFiles + subject(fileList("f weight", "g 5", "h weight 1 backwards", "x")), want: "100"},
	{name: "defined too late", conf: subject(fileList("g")) + threeFiles, want: "100"},
	{name: "owner's files", conf: threeFiles + subject("priority 255", fileList("f", "g")), want: "255 f:0"},
	{name: "group drops weights", conf: threeFiles + group() + subject(fileList("f", "g")) + b2, want: "100 f:0"},
	{name: "group keeps weights", conf: threeFiles + group("sync_group_tracking_weight") + subject(fileList("f", "g")) + b2, want: "100 f:1 g:150"},
	{name: "group's files", conf: threeFiles + group(fileList("g")) + subject() + b2, want: "100 g:150"},
	{name: "group's weight wins", conf: threeFiles + group("sync_group_tracking_weight", fileList("f weight 7", "g weight 7")) + subject(fileList("f weight 0", "g")) + b2, want: "100 f:0 g:7"},
	{name: "group with an owner", conf: threeFiles + group(fileList("g")) + subject() + vrrp("b", "priority 255", vips("192.0.2.2")), want: "100 g:0"},
}

func first(t *testing.T, conf string) Instance {
	t.Helper()
	config, _, err := read(tree{}.inMemory(conf), mainFile, "n1")
	must(t, err)
	return config.Instances[0]
}

func TestElection(t *testing.T) {
	for _, f := range electionForms {
		if got := election(first(t, f.conf)); got != f.want {
			t.Errorf("%s: got %s, want %s", f.name, got, f.want)
		}
	}
}

func TestSyncGroupAndDroppedFiles(t *testing.T) {
	in := first(t, threeFiles+group(fileList("h"))+subject(fileList("g"))+b2)
	got := []any{in.SyncGroup, in.SyncGroupAt.Line, in.SyncGroupKeepsWeights, in.TrackFiles, in.DroppedTrackFiles}
	want := []any{
		"g", 14, false,
		[]TrackFile{{Name: "h", Path: "/run/h", Weight: -2, Reverse: true, Inherited: true, At: Position{mainFile, 10}}},
		[]TrackFile{{Name: "g", Path: "/run/g", Weight: 150, At: Position{mainFile, 4}}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestFaults(t *testing.T) {
	for _, c := range []struct {
		file         TrackFile
		faults, runs []int
	}{
		{TrackFile{}, []int{1, -1}, []int{0}},
		{TrackFile{Reverse: true}, []int{0}, []int{1, -1}},
		{TrackFile{Weight: 1}, []int{-254, math.MinInt}, []int{-253, 0, math.MaxInt}},
		{TrackFile{Weight: 150}, []int{-2, -254}, []int{-1, 0, 2}},
		{TrackFile{Weight: -127}, []int{2}, []int{1, -2}},
		{TrackFile{Weight: 254, Reverse: true}, []int{1}, []int{0, -1}},
	} {
		for want, values := range map[bool][]int{true: c.faults, false: c.runs} {
			for _, value := range values {
				if c.file.Faults(value) != want {
					t.Errorf("%+v at %d: want %t", c.file, value, want)
				}
			}
		}
	}
}

func TestLinks(t *testing.T) {
	in := first(t, subject(vips("192.0.2.2 label dev dev lo", "192.0.2.2 dev eth1"), excluded("fe80::1/64 dev eth1", "192.0.2.1 dev eth1")))
	want := map[netip.Addr]string{netip.MustParseAddr("192.0.2.2"): "lo", netip.MustParseAddr("fe80::1"): "eth1"}
	if !reflect.DeepEqual(in.Links, want) {
		t.Errorf("got %v, want %v", in.Links, want)
	}
}

func TestFaultCauses(t *testing.T) {
	links := func(entries ...string) string { return block("track_interface", entries...) }
	process := block("vrrp_track_process p", "process x", "weight 5")
	for _, f := range []form{
		{name: "own link", conf: subject("use_vmac"), want: "eth0"},
		{name: "dont_track_primary", conf: subject("dont_track_primary", links("eth0"), vips("192.0.2.2 dev eth0")), want: ""},
		{name: "track_interface", conf: subject(links("eth1", "eth2 weight 5", "eth3 weight 0")), want: "eth0 eth1 eth3"},
		{name: "dev", conf: subject(vips("192.0.2.2 dev eth1", "192.0.2.3 dev eth2 no_track")), want: "eth0 eth1"},
		{name: "reversed link", conf: subject(links("eth1 weight 0 reverse")), want: "eth0 unseen"},
		{name: "group clears weights", conf: group(links("eth3", "eth4 weight 1")) + subject(links("eth1 weight 5")) + vrrp("b", "interface eth2"), want: "eth0 eth1 eth2 eth3"},
		{name: "group keeps weights", conf: group("sync_group_tracking_weight") + subject(links("eth1 weight 5")) + b2, want: "eth0"},
		{name: "script", conf: twoScripts + subject(block("track_script", "s")), want: "eth0 unseen"},
		{name: "weighted script", conf: twoScripts + subject(block("track_script", "w")), want: "eth0"},
		{name: "another member's script", conf: twoScripts + group() + subject() + tracking("b", "192.0.2.2", "s"), want: "eth0 unseen"},
		{name: "weighted process", conf: process + subject(block("track_process", "p")), want: "eth0"},
		{name: "process", conf: process + subject(block("track_process", "p weight 0")), want: "eth0 unseen"},
		{name: "group's bfd", conf: block("bfd_instance p") + process + group(block("track_bfd", "p")) + subject() + b2, want: "eth0 unseen"},
		{name: "file", conf: threeFiles + subject(fileList("f")), want: "eth0"},
		{name: "relative file", conf: block("track_file f", "file f") + subject(fileList("f")), want: "eth0 unseen"},
		{name: "interface from the environment", conf: subject("interface ${_ENV LINK}"), want: "unseen"},
	} {
		in := first(t, f.conf)
		causes := in.TrackedLinks
		if in.TracksUnseen {
			causes = append(causes, "unseen")
		}
		if got := strings.Join(causes, " "); got != f.want {
			t.Errorf("%s: got %q, want %q", f.name, got, f.want)
		}
	}
}

func TestDefaultFile(t *testing.T) {
	for _, c := range []struct {
		present []string
		want    string
	}{
		{nil, DefaultPath},
		{[]string{localPath}, localPath},
		{[]string{DefaultPath, localProgram}, DefaultPath},
		{[]string{DefaultPath, localPath}, DefaultPath},
		{[]string{DefaultPath, localPath, localProgram}, localPath},
	} {
		present := fstest.MapFS{}
		for _, path := range c.present {
			present[path[1:]] = &fstest.MapFile{}
		}
		if got := defaultFile(memoryFiles{present}); got != c.want {
			t.Errorf("with %v: got %s, want %s", c.present, got, c.want)
		}
	}
}
