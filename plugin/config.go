package plugin

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/gocty"
	"github.com/zclconf/go-cty/cty/msgpack"

	"github.com/nomadvip/nomad-vip/internal/steering/control"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
	"github.com/nomadvip/nomad-vip/plugin/internal/wire"
)

// pluginConfig is the config block in the agent's file. An unset key is nil.
type pluginConfig struct {
	VIPs              []string `cty:"vips"`
	KeepalivedConf    *string  `cty:"keepalived_conf"`
	ConfigID          *string  `cty:"keepalived_config_id"`
	RequireKeepalived *bool    `cty:"require_keepalived"`
	ResetConnections  *bool    `cty:"reset_connections"`
	TrackDir          *string  `cty:"track_dir"`
	SteerNamespaces   []string `cty:"steer_namespaces"`
}

func (c pluginConfig) steering() (control.Config, error) {
	config := control.Config{TrackDir: orEmpty(c.TrackDir), Namespaces: c.SteerNamespaces}
	if config.Namespaces == nil {
		config.Namespaces = []string{"default"}
	}
	if config.TrackDir != "" && !filepath.IsAbs(config.TrackDir) {
		return config, fmt.Errorf("track_dir %q is not an absolute path: write one such as /run/nomad-vip/track", config.TrackDir)
	}
	return config, nil
}

func (c pluginConfig) settings() source.Settings {
	return source.Settings{
		VIPs:              c.VIPs,
		KeepalivedConf:    orEmpty(c.KeepalivedConf),
		ConfigID:          orEmpty(c.ConfigID),
		RequireKeepalived: c.RequireKeepalived,
	}
}

// taskConfig is the config block of a task.
type taskConfig struct {
	WaitFor     *string `cty:"wait_for"`
	ExitWithout *string `cty:"exit_without"`
	Share       *bool   `cty:"share"`
}

type config interface{ pluginConfig | taskConfig }

func typeOf[C config]() cty.Type {
	t, err := gocty.ImpliedType(new(C))
	if err != nil {
		panic(err) // the structs above are constant
	}
	return t
}

// schemaOf describes C to Nomad, which then refuses unknown keys and wrong types.
func schemaOf[C config]() *wire.Schema {
	keys := map[string]*wire.Shape{}
	for name, t := range typeOf[C]().AttributeTypes() {
		hclType := t.FriendlyName()
		if t.IsListType() {
			hclType = "list(" + t.ElementType().FriendlyName() + ")"
		}
		keys[name] = &wire.Shape{Is: &wire.Shape_Key_{Key: &wire.Shape_Key{Name: name, HclType: hclType}}}
	}
	return &wire.Schema{Root: &wire.Shape{Is: &wire.Shape_Block_{Block: &wire.Shape_Block{Keys: keys}}}}
}

// decode reads a config block that the agent may have encoded for another release's
// schema, which it keeps when the plugin is replaced. A key that the block lacks is
// unset. unknown has the keys that it sets and C lacks, in order.
func decode[C config](data []byte) (c C, unknown []string, err error) {
	values, err := valuesIn(data, typeOf[C]())
	for key, value := range values {
		if !typeOf[C]().HasAttribute(key) {
			if delete(values, key); !value.IsNull() {
				unknown = append(unknown, key)
			}
		}
	}
	if err == nil {
		err = gocty.FromCtyValue(cty.ObjectVal(values), &c)
	}
	if err != nil {
		return c, nil, fmt.Errorf("reading the config block: %w", err)
	}
	slices.Sort(unknown)
	return c, unknown, nil
}

// valuesIn returns a block's values by key. Those in the schema must have its types.
func valuesIn(data []byte, schema cty.Type) (map[string]cty.Value, error) {
	if len(data) == 0 {
		return nil, nil
	}
	sent, err := msgpack.ImpliedType(data)
	if err != nil {
		return nil, err
	}
	if sent.IsObjectType() {
		types := maps.Clone(sent.AttributeTypes())
		for key := range types {
			if schema.HasAttribute(key) {
				types[key] = schema.AttributeType(key)
			}
		}
		schema = cty.Object(types)
	}
	block, err := msgpack.Unmarshal(data, schema)
	if err != nil || block.IsNull() || !block.IsKnown() {
		return nil, err
	}
	return block.AsValueMap(), nil
}

// orEmpty returns what s points to, or "".
func orEmpty(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}
