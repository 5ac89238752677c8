package plugin

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/go-hclog"
	"github.com/zclconf/go-cty/cty"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/nomadvip/nomad-vip/internal/vip/source"
	"github.com/nomadvip/nomad-vip/plugin/internal/wire"
)

func TestSchemasHaveTheKeysThatUsersWrite(t *testing.T) {
	plugin, _ := new(base).ConfigSchema(t.Context(), nil)
	task, _ := new(driver).TaskConfigSchema(t.Context(), nil)
	for schema, want := range map[*wire.Schema]map[string]string{
		plugin: {"vips": "list(string)", "keepalived_conf": "string", "keepalived_config_id": "string", "require_keepalived": "bool",
			"track_dir": "string", "steer_namespaces": "list(string)", "reset_connections": "bool"},
		task: {"wait_for": "string", "exit_without": "string", "share": "bool"},
	} {
		got := map[string]string{}
		for _, shape := range schema.GetRoot().GetBlock().GetKeys() {
			got[shape.GetKey().GetName()] = shape.GetKey().GetHclType()
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Error(diff)
		}
	}
}

func textList(texts ...string) cty.Value {
	var values []cty.Value
	for _, text := range texts {
		values = append(values, cty.StringVal(text))
	}
	return cty.ListVal(values)
}

func TestPluginBlockIsDecoded(t *testing.T) {
	for _, c := range []struct {
		data []byte
		want source.Settings
	}{
		{nil, source.Settings{}},
		{[]byte{0xc0}, source.Settings{}}, // no config block
		{block[pluginConfig](t, nil), source.Settings{}},
		{
			block[pluginConfig](t, map[string]cty.Value{
				"vips": textList("a=::1", "b=::2"), "keepalived_conf": cty.StringVal("k.conf"),
				"keepalived_config_id": cty.StringVal("lb1"), "require_keepalived": cty.False,
			}),
			source.Settings{VIPs: []string{"a=::1", "b=::2"}, KeepalivedConf: "k.conf", ConfigID: "lb1", RequireKeepalived: new(false)},
		},
	} {
		config, _, err := decode[pluginConfig](c.data)
		if diff := cmp.Diff(c.want, config.settings()); diff != "" || err != nil {
			t.Errorf("%q: %s %v", c.data, diff, err)
		}
	}
}

// An error from SetConfig keeps the agent from starting.
func TestSetConfigRefusesOnlyAMalformedBlock(t *testing.T) {
	with := func(key string, value cty.Value) []byte {
		return block[pluginConfig](t, map[string]cty.Value{key: value})
	}
	for _, c := range []struct {
		data    []byte
		refusal string
	}{
		{with("keepalived_conf", cty.StringVal(filepath.Join(t.TempDir(), "missing"))), ""},
		{with("vips", textList("web=192.0.2.100")), ""},
		{with("track_dir", cty.StringVal("track")), "not an absolute path"},
		{with("vips", cty.ListValEmpty(cty.String)), ""},
		{with("vips", textList("web=192.0.2.300")), `"192.0.2.300" is not an IP address: write`},
		{with("vips", textList("a=::1", "a=::2")), `"a" is used twice`},
		{with("vips", cty.ListVal([]cty.Value{cty.NullVal(cty.String)})), "reading the config block"},
		{with("vips", cty.StringVal("web=::1")), "reading the config block"},
		{[]byte{0x84, 0xa4}, "reading the config block"},
		{[]byte{0x91, 0x01}, "reading the config block"},       // a list
		{[]byte{0x81, 0x01, 0x01}, "reading the config block"}, // a number for a key
	} {
		b := newBase(wire.Identity_DRIVER, "1.2.3", hclog.NewNullLogger())
		_, err := b.SetConfig(t.Context(), &wire.Settings{CtyMsgpack: c.data})
		if (status.Code(err) == codes.OK) != (c.refusal == "") || !strings.Contains(status.Convert(err).Message(), c.refusal) {
			t.Errorf("%q: got %v, want %q", c.data, err, c.refusal)
		}
		if b.watching {
			t.Error("work started before Nomad asked for it")
		}
	}
}
