package vip

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hashicorp/go-hclog"
	"pgregory.net/rapid"

	"github.com/nomadvip/nomad-vip/internal/latest"
)

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestRestoreReturnsWhatWasSaved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "vips.json")
	if vips, err := Restore(path); vips != nil || err != nil {
		t.Errorf("before any Save: %v, %v", vips, err)
	}
	rapid.Check(t, func(t *rapid.T) {
		vips := anyVIPs(t)
		if err := Save(path, vips); err != nil {
			t.Fatal(err)
		}
		if got, err := Restore(path); err != nil || specs(got) != specs(vips) {
			t.Fatalf("%s came back as %s, %v", specs(vips), specs(got), err)
		}
	})
}

func TestKeepSavedSkipsAPartialSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "vips.json")
		var readings latest.Value[Reading]
		go KeepSaved(t.Context(), path, &readings, nil, hclog.NewNullLogger())
		for _, c := range []struct {
			vips    string
			partial bool
			want    string
		}{{"a=::1", true, ""}, {"a=::1 b=::2", false, "a=::1 b=::2"}, {"", false, ""}} {
			readings.Set(Reading{States: readingOf(mustParse(c.vips), host{}).States, Partial: c.partial})
			synctest.Wait()
			if got, err := Restore(path); err != nil || specs(got) != c.want {
				t.Errorf("after %q: got %q, %v", c.vips, specs(got), err)
			}
		}
	})
}

// An upgraded process reads the file of the release before it.
func TestRestoreReadsFormat1(t *testing.T) {
	path := filepath.Join(t.TempDir(), "vips.json")
	writeFile(t, path, `{"format":1,"vips":[{"name":"db","addresses":["192.0.2.1","2001:db8::1"],"interface":"eth1","require_keepalived":true}]}`)
	if got, err := Restore(path); err != nil || specs(got) != "db=192.0.2.1,2001:db8::1@eth1!" {
		t.Errorf("got %s, %v", specs(got), err)
	}
}

func TestRestoreRefusesADamagedFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "vips.json")
	for _, text := range []string{
		``,
		`{"format":1,"vips":[{"name":"a","addr`,
		`{"format":2,"vips":[]}`,
		`{"format":1,"vips":[{"name":"a"}]}`,
		`{"format":1,"vips":[{"name":"a","addresses":[""]}]}`,
		`{"format":1,"vips":[{"name":"a/b","addresses":["::1"]}]}`,
		`{"format":1,"vips":[{"name":"a","addresses":["::1"]},{"name":"a","addresses":["::2"]}]}`,
	} {
		writeFile(t, path, text)
		if vips, err := Restore(path); vips != nil || err == nil || !strings.HasPrefix(err.Error(), path) {
			t.Errorf("%s: got %v, %v; want an error that names the file", text, vips, err)
		}
	}
}
