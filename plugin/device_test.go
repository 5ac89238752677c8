package plugin

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"

	"github.com/nomadvip/nomad-vip/plugin/internal/wire"
)

func TestDeviceIsHealthyOnlyWhileItsVIPIsHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var k fakeHost
		d := &device{watch: k.watch}
		inventories := open(t, d.Fingerprint)
		open(t, d.Stats)
		for _, c := range []struct{ reading, want string }{
			{"", "[]"},
			{"-web=::1", "[keepalived/vip/web ::1 healthy=false held=false]"},
			{"+web=::1", "[keepalived/vip/web ::1 healthy=true held=true]"},
			{"+web=::1 unknown", "nothing"},
			{"-db=::2", "[keepalived/vip/db ::2 healthy=false held=false]"},
		} {
			k.show(reading(c.reading))
			got := "nothing"
			if sent := inventories.only(t); sent != nil {
				var models []string
				for _, m := range sent.Models {
					models = append(models, fmt.Sprintf("%s/%s/%s %s healthy=%t held=%s",
						m.Vendor, m.Type, m.Name, m.Attributes["addresses"].GetText(), m.Units[0].Healthy, m.Attributes["held"].GetText()))
				}
				got = fmt.Sprint(models)
			}
			if got != c.want {
				t.Errorf("%q: got %s, want %s", c.reading, got, c.want)
			}
		}
	})
}

func TestReserveGivesTheAddress(t *testing.T) {
	var k fakeHost
	k.Readings.Set(reading("+web=192.0.2.100 -my-db=2001:db8::1"))
	d := &device{watch: k.watch}
	granted, err := d.Reserve(t.Context(), &wire.Wanted{Ids: []string{"web", "my-db"}})
	want := map[string]string{"VIP_WEB_ADDRESS": "192.0.2.100", "VIP_MY_DB_ADDRESS": "2001:db8::1"}
	if diff := cmp.Diff(want, granted.GetSetup().GetEnvironment()); diff != "" || err != nil {
		t.Error(diff, err)
	}
	if _, err := d.Reserve(t.Context(), &wire.Wanted{Ids: []string{"gone"}}); !strings.Contains(fmt.Sprint(err), "the declared names are web, my-db") {
		t.Errorf("an undeclared VIP: %v", err)
	}
}
