package plugin

import (
	"fmt"
	"path/filepath"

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

func decode[C config](data []byte) (C, error) {
	var c C
	if len(data) == 0 {
		return c, nil
	}
	value, err := msgpack.Unmarshal(data, typeOf[C]())
	if err == nil && !value.IsNull() {
		err = gocty.FromCtyValue(value, &c)
	}
	if err != nil {
		return c, fmt.Errorf("reading the config block: %w", err)
	}
	return c, nil
}

// orEmpty returns what s points to, or "".
func orEmpty(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}
