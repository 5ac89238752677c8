package control

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

// The plugin of 53507d4 wrote this file. Each field is set for at least one of its VIPs.
const releasedMemory = "testdata/standing-53507d4.json"

// leaves returns the values in a JSON file by their paths.
func leaves(t *testing.T, file string) map[string]string {
	t.Helper()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	found := map[string]string{}
	var walk func(path string, value json.RawMessage)
	walk = func(path string, value json.RawMessage) {
		var object map[string]json.RawMessage
		var list []json.RawMessage
		if json.Unmarshal(value, &object) != nil && json.Unmarshal(value, &list) != nil {
			found[path] = string(value)
		}
		for key, member := range object {
			walk(path+"."+key, member)
		}
		for i, member := range list {
			walk(fmt.Sprintf("%s[%d]", path, i), member)
		}
	}
	walk("", data)
	return found
}

// workedOut matches the timers and sums in that file, which the next step works out anew from the rest.
var workedOut = regexp.MustCompile(`\.(Fitness|ChangedAt|LeftAt|SettledAt|RequestedAt|YieldAt|Yielding|Owed|OwedAt|Tries|Suspect)$`)

func TestTheReleasedStateFileIsReadWhole(t *testing.T) {
	m, err := load(releasedMemory)
	if err != nil {
		t.Fatal(err)
	}
	path := t.TempDir() + "/standing.json"
	if err := (&Controller{stateFile: path}).save(m); err != nil {
		t.Fatal(err)
	}
	want, got := leaves(t, releasedMemory), leaves(t, path)
	want[".format"] = "1"
	for key, value := range want {
		if got[key] != value && !workedOut.MatchString(key) {
			t.Errorf("%s was %s, and is saved again as %q", key, value, got[key])
		}
	}
	again, err := load(path)
	if diff := cmp.Diff(m, again); diff != "" || err != nil {
		t.Errorf("the saved file reads differently: %s %v", diff, err)
	}
}

// startOn runs a plugin that holds web, finds these two files, and has no session yet.
// It returns a reader of web's track file, and the warnings.
func startOn(t *testing.T, dir, state, value string) (track func() string, warnings *bytes.Buffer) {
	viptest.WriteFile(t, dir+"/standing.json", strings.ReplaceAll(state, "/run/nomad-vip/track", dir))
	viptest.WriteFile(t, dir+"/web", value+"\n")
	var readings latest.Value[vip.Reading]
	readings.Set(vip.Reading{States: []vip.State{{VIP: viptest.MustParse("web=::1")[0], Reason: vip.Held}}})
	warnings = new(bytes.Buffer)
	c := New(&readings, dir+"/standing.json", hclog.New(&hclog.LoggerOptions{Output: warnings, Level: hclog.Warn}))
	c.TrackDir, c.keepalived.read = dir, func(string) (string, error) { return "1", nil }
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	go c.Run(ctx)
	return func() string {
		synctest.Wait()
		text, _ := os.ReadFile(dir + "/web")
		return strings.TrimSpace(string(text))
	}, warnings
}

func TestAMoveOutlastsAnUpgrade(t *testing.T) {
	released, err := os.ReadFile(releasedMemory)
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		track, warnings := startOn(t, dir, string(released), "0")
		if got := track(); got != "2" || warnings.Len() > 0 {
			t.Errorf("the track file holds %s, want 2; the log has %q", got, warnings)
		}
	})
}

func TestARefusedStateFileMovesNothing(t *testing.T) {
	// If any part of these were used, web would be avoided.
	const avoided = `"VIPs": {"web": {"Held": true, "Steering": {"Avoided": true`
	for state, why := range map[string]string{
		`{"format": 2, ` + avoided + `}}}}`:    "format 2",
		`{"format": 2, "VIPs": []}`:            "format 2",
		`{` + avoided + `, "Request": "x"}}}}`: "cannot unmarshal",
		`{` + avoided:                          "unexpected end",
		"":                                     "unexpected end",
		"\x00\xff\n":                           "invalid character",
		"null":                                 "no list of VIPs",
	} {
		// If no run comes back, "fit" lapses, as after any restart. A FAULT ends at once.
		for value, want := range map[string]string{"2": "2 2 2", "1": "1 1 0", "0": "0 0 0", "-1": "-1 -1 -1", "-254": "0 0 0"} {
			dir := t.TempDir()
			synctest.Test(t, func(t *testing.T) {
				track, warnings := startOn(t, dir, state, value)
				got := track()
				for range 2 {
					time.Sleep(20 * time.Second)
					got += " " + track()
				}
				if log := warnings.String(); got != want || strings.Count(log, "\n") != 1 || !strings.Contains(log, why) {
					t.Errorf("%q: a track file with %s held %s, want %s; the log has %q, want one line with %q", state, value, got, want, log, why)
				}
				if _, err := load(dir + "/standing.json"); err != nil {
					t.Errorf("%q was not replaced: %v", state, err)
				}
			})
		}
	}
}
