package plugin

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-hclog"
	"github.com/zclconf/go-cty/cty"
	"google.golang.org/grpc/status"

	"github.com/nomadvip/nomad-vip/plugin/internal/wire"
)

// The keys come from the schemas, so this covers those of later releases too.
func TestAKeyThatTheBlockLacksIsUnset(t *testing.T) {
	t.Run("plugin", lackEachKey[pluginConfig])
	t.Run("task", lackEachKey[taskConfig])
}

func lackEachKey[C config](t *testing.T) {
	samples := map[string]cty.Value{"string": cty.StringVal("x"), "bool": cty.True, "number": cty.NumberIntVal(1), "list of string": textList("x", "y")}
	all := map[string]cty.Value{}
	for key, keyType := range typeOf[C]().AttributeTypes() {
		all[key] = samples[keyType.FriendlyName()]
	}
	blocks := []map[string]cty.Value{{}}
	for key, value := range all {
		others := maps.Clone(all)
		delete(others, key)
		blocks = append(blocks, others, map[string]cty.Value{key: value})
	}
	for _, set := range blocks {
		want, _, wantErr := decode[C](block[C](t, set))
		got, unknown, err := decode[C](encode(t, set))
		if diff := cmp.Diff(want, got); diff != "" || unknown != nil || err != nil || wantErr != nil {
			t.Errorf("with only %q: %s %q %v %v", slices.Sorted(maps.Keys(set)), diff, unknown, err, wantErr)
		}
		if isZero := cmp.Equal(got, *new(C)); isZero != (len(set) == 0) {
			t.Errorf("with only %q: got %+v", slices.Sorted(maps.Keys(set)), got)
		}
	}
}

// laterKeys are keys of a later release, with their values.
var laterKeys = map[string]cty.Value{
	"later_bool": cty.False, "later_text": cty.StringVal(""), "later_number": cty.NumberIntVal(3),
	"later_list": textList("a"), "later_empty_list": cty.ListValEmpty(cty.String),
	"later_block": cty.ObjectVal(map[string]cty.Value{"set": cty.True, "unset": cty.NullVal(cty.String)}),
}

func TestBothPluginsStartWithALaterKeyAndSayIfItIsSet(t *testing.T) {
	for _, kind := range []wire.Identity_Kind{wire.Identity_DRIVER, wire.Identity_DEVICE} {
		for key, set := range laterKeys {
			for _, value := range []cty.Value{set, cty.NullVal(set.Type())} {
				var log strings.Builder
				b := newBase(kind, "1.2.3", hclog.New(&hclog.LoggerOptions{Output: &log, Level: hclog.Error}))
				data := encode(t, map[string]cty.Value{"vips": textList("web=::1"), "track_dir": cty.StringVal("/track"), key: value})
				_, err := b.SetConfig(t.Context(), &wire.Settings{CtyMsgpack: data})
				if err != nil || b.host.steering.TrackDir != "/track" || strings.Contains(log.String(), key) == value.IsNull() {
					t.Errorf("%s with %s = %#v: %v; the log has %q", kind, key, value, err, &log)
				}
			}
		}
	}
}

func TestATaskStartsWithALaterKeyOnlyIfItIsUnset(t *testing.T) {
	for key, set := range laterKeys {
		withAgent(t, key, func(a *agent) {
			a.show(reading("-web"))
			start := func(value cty.Value) error {
				data := encode(a.T, map[string]cty.Value{"wait_for": cty.StringVal("web"), key: value})
				_, err := a.driver.StartTask(a.Context(), &wire.Start{Task: &wire.Task{Id: theTask.Id, CtyMsgpack: data}})
				return err
			}
			if err := start(set); !strings.Contains(status.Convert(err).Message(), "sets "+key+", which nomad-vip 1.2.3 lacks") {
				a.Errorf("set: got %v", err)
			}
			if err := start(cty.NullVal(set.Type())); err != nil {
				a.Errorf("unset: got %v", err)
			}
		})
	}
}
