// Package source finds out which VIPs a host declares: those that its settings
// list, and those that keepalived has loaded from its config.
package source

import (
	"flag"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
	"github.com/nomadvip/nomad-vip/internal/vip/saved"
)

// Settings is what a user wrote in the plugin block or as flags.
type Settings struct {
	VIPs           []string
	KeepalivedConf string
	// ConfigID is keepalived's -i; empty for the short host name.
	ConfigID string
	// RequireKeepalived is nil when not given.
	RequireKeepalived *bool
}

// Declares reports whether the settings name any VIP or file.
func (s Settings) Declares() bool { return len(s.VIPs) > 0 || s.KeepalivedConf != "" }

// Qualifies reports whether they say how VIPs are to be read.
func (s Settings) Qualifies() bool { return s.ConfigID != "" || s.RequireKeepalived != nil }

func (s Settings) requireKeepalived(byDefault bool) bool {
	if s.RequireKeepalived == nil {
		return byDefault
	}
	return *s.RequireKeepalived
}

// Source yields the VIPs that some Settings declare: those listed, and those in
// keepalived's config. With neither given it reads keepalived's default file.
type Source struct {
	settings Settings
	listed   []vip.VIP
	lastRead atomic.Pointer[files]
	// sockets replaces the kernel in tests.
	sockets func(last string) (string, error)
	// copies is kernel.ConfigCopies, except in tests.
	copies func() []kernel.ConfigCopy
}

// New checks the settings. It reads no file.
func New(s Settings) (*Source, error) {
	if !s.Declares() {
		s.KeepalivedConf = keepalived.DefaultFile()
	}
	listed, err := vip.Parse(s.VIPs, s.requireKeepalived(false))
	return &Source{settings: s, listed: listed, copies: kernel.ConfigCopies}, err
}

// Load returns the VIPs as the files declare them now, and what was skipped. Only
// their Placement is the one that keepalived has loaded, if the plugin has saved that,
// so that a pending edit of a prefix length does not fail a check.
func (s *Source) Load() (vips []vip.VIP, warnings []string, err error) {
	f := s.readFiles()
	if plugin, err := saved.Restore(saved.PluginPath("driver")); err == nil && plugin.FromKeepalived() {
		if sockets, err := kernel.ReadVRRP(); err == nil && sockets == plugin.LoadedBy {
			f.vips = withPlacementOf(f.vips, plugin.VIPs)
		}
	}
	return f.vips, f.warnings, f.err
}

func (s *Source) readFiles() files {
	if s.settings.KeepalivedConf == "" {
		return files{vips: s.listed}
	}
	config, inputs, err := keepalived.Read(s.settings.KeepalivedConf, s.settings.ConfigID)
	if err != nil {
		return files{inputs: inputs, err: err}
	}
	vips, err := s.withInstances(config.Instances)
	return files{vips, config.Warnings, inputs, err}
}

// withInstances returns the listed VIPs and one for each instance.
func (s *Source) withInstances(instances []keepalived.Instance) ([]vip.VIP, error) {
	taken, listedIn := vip.Names{}, map[netip.Addr]string{}
	for _, v := range s.listed {
		taken[v.Name] = v.Name
		for _, ip := range v.Addresses {
			listedIn[ip] = v.Name
		}
	}
	vips := slices.Clone(s.listed)
	for _, in := range instances {
		for _, ip := range in.Addresses {
			if owner, ok := listedIn[ip]; ok {
				return nil, fmt.Errorf("%s: address %s is in both this instance and the listed VIP %q: keep it in one", in.At, ip, owner)
			}
		}
		name, err := taken.Add(in.Name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", in.At, err)
		}
		in.Scripts, in.ConfiguredScripts = nil, nil // the set is saved where all can read it, and a command may hold a password
		vips = append(vips, vip.VIP{
			Name: name, Addresses: in.Addresses, Interface: in.Interface, Links: in.Links, Placement: in.Placement,
			Instance: &in, RequireKeepalived: s.settings.requireKeepalived(true),
		})
	}
	return vips, nil
}

// DefineFlags defines the flags that fill in the settings.
func (s *Settings) DefineFlags(flags *flag.FlagSet) {
	flags.Func("vip", "a VIP, as `[NAME=]ADDR[,ADDR...][@INTERFACE]`; repeat it for more", func(spec string) error {
		s.VIPs = append(s.VIPs, spec)
		return nil
	})
	flags.StringVar(&s.KeepalivedConf, "keepalived-conf", "", "keepalived's config `file`, for one VIP per vrrp_instance")
	flags.StringVar(&s.ConfigID, "keepalived-config-id", "", "the `id` that keepalived is given with -i; by default the short host name")
	flags.BoolFunc("require-keepalived", "an address that a dead keepalived left behind is not held; on by default for VIPs from its config", func(text string) error {
		value, err := strconv.ParseBool(text)
		s.RequireKeepalived = &value
		return err
	})
}
