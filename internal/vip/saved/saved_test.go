package saved

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"pgregory.net/rapid"

	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

func TestMain(m *testing.M) { viptest.Main(m) }

func TestRestoreReturnsWhatWasSaved(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "vips.json")
	if d, err := Restore(path); d.VIPs != nil || err != nil {
		t.Errorf("before any save: %v, %v", d, err)
	}
	rapid.Check(t, func(t *rapid.T) {
		d := vip.Declaration{VIPs: viptest.AnyVIPs(t), Origin: "k.conf", LoadedBy: "1,2"}
		if err := save(path, d); err != nil {
			t.Fatal(err)
		}
		if got, err := Restore(path); err != nil || !reflect.DeepEqual(got, d) {
			t.Fatalf("%v came back as %v, %v", d, got, err)
		}
	})
}

func TestKeepSkipsAPartialSet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "vips.json")
		var declared latest.Value[vip.Declaration]
		go Keep(t.Context(), path, &declared, hclog.NewNullLogger())
		for _, c := range []struct {
			vips    string
			partial bool
			want    string
		}{{"a=::1", true, ""}, {"a=::1 b=::2", false, "a=::1 b=::2"}, {"", false, ""}} {
			declared.Set(vip.Declaration{VIPs: viptest.MustParse(c.vips), Partial: c.partial})
			synctest.Wait()
			if got, err := Restore(path); err != nil || viptest.Specs(got.VIPs) != c.want {
				t.Errorf("after %q: got %v, %v", c.vips, got, err)
			}
		}
	})
}

func TestKeepRepeatsASaveThatFailed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "state")
		viptest.WriteFile(t, dir, "a file where the directory belongs")
		var declared latest.Value[vip.Declaration]
		declared.Set(vip.Declaration{VIPs: viptest.MustParse("a=::1")})
		go Keep(t.Context(), dir+"/vips.json", &declared, hclog.NewNullLogger())
		synctest.Wait()
		if err := os.Remove(dir); err != nil {
			t.Fatal(err)
		}
		time.Sleep(retry)
		synctest.Wait()
		if got, err := Restore(dir + "/vips.json"); err != nil || viptest.Specs(got.VIPs) != "a=::1" {
			t.Errorf("got %v, %v", got, err)
		}
	})
}

// An upgraded process reads the file of the release before it.
func TestRestoreReadsFormat1(t *testing.T) {
	path := filepath.Join(t.TempDir(), "vips.json")
	viptest.WriteFile(t, path, `{"format":1,"vips":[{"name":"db","addresses":["192.0.2.1","2001:db8::1"],"interface":"eth1","require_keepalived":true}]}`)
	if got, err := Restore(path); err != nil || viptest.Specs(got.VIPs) != "db=192.0.2.1,2001:db8::1@eth1!" {
		t.Errorf("got %s, %v", viptest.Specs(got.VIPs), err)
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
		viptest.WriteFile(t, path, text)
		if vips, err := Restore(path); vips.VIPs != nil || err == nil || !strings.HasPrefix(err.Error(), path) {
			t.Errorf("%s: got %v, %v; want an error that names the file", text, vips, err)
		}
	}
}
