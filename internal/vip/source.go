package vip

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/latest"
)

const (
	// confPoll is how often the config's files are checked. Unlike inotify, a
	// stat follows renames, swapped symlinks and new directories with no upkeep.
	confPoll = time.Second
	// confSettle is how long the files must stay as they are for an edit to count.
	confSettle = 300 * time.Millisecond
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
	listed   []VIP
}

// NewSource checks the settings. It reads no file.
func NewSource(s Settings) (*Source, error) {
	if !s.Declares() {
		s.KeepalivedConf = keepalived.DefaultPath
	}
	listed, err := Parse(s.VIPs, s.requireKeepalived(false))
	return &Source{s, listed}, err
}

// Load returns the VIPs as they are declared now, and what was skipped.
func (s *Source) Load() (vips []VIP, warnings []string, err error) {
	vips, warnings, _, err = s.load()
	return vips, warnings, err
}

func (s *Source) load() ([]VIP, []string, keepalived.Inputs, error) {
	if s.settings.KeepalivedConf == "" {
		return s.listed, nil, keepalived.Inputs{}, nil
	}
	config, inputs, err := keepalived.Read(s.settings.KeepalivedConf, s.settings.ConfigID)
	if err != nil {
		return nil, nil, inputs, err
	}
	vips, err := s.withInstances(config.Instances)
	return vips, config.Warnings, inputs, err
}

// withInstances returns the listed VIPs and one for each instance.
func (s *Source) withInstances(instances []keepalived.Instance) ([]VIP, error) {
	taken, listedIn := names{}, map[netip.Addr]string{}
	for _, v := range s.listed {
		taken[v.Name] = v.Name
		for _, ip := range v.Addresses {
			listedIn[ip] = v.Name
		}
	}
	// keepalived lets one address, such as fe80::1, be in instances on several
	// links. Only the link then tells them apart.
	firstLink, onSeveral := map[netip.Addr]string{}, map[netip.Addr]bool{}
	for _, in := range instances {
		for _, ip := range in.Addresses {
			if owner, ok := listedIn[ip]; ok {
				return nil, fmt.Errorf("%s: address %s is in both this instance and the listed VIP %q: keep it in one", in.At, ip, owner)
			}
			if link, ok := firstLink[ip]; !ok {
				firstLink[ip] = in.Interface
			} else if link != in.Interface {
				onSeveral[ip] = true
			}
		}
	}

	vips := slices.Clone(s.listed)
	for _, in := range instances {
		name, err := taken.add(in.Name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", in.At, err)
		}
		v := VIP{Name: name, Addresses: in.Addresses, RequireKeepalived: s.settings.requireKeepalived(true)}
		if slices.ContainsFunc(in.Addresses, func(ip netip.Addr) bool { return onSeveral[ip] }) {
			v.Interface = in.Interface
		}
		vips = append(vips, v)
	}
	return vips, nil
}

// Follow keeps declared current until ctx ends. While the files are broken the
// last good set stays in force; before there is one, that is earlier.
func (s *Source) Follow(ctx context.Context, declared *latest.Value[Declaration], earlier []VIP, log hclog.Logger) {
	if s.settings.KeepalivedConf == "" {
		declared.Set(Declaration{VIPs: s.listed})
		return
	}
	current := Declaration{VIPs: s.withEarlier(earlier), Partial: len(earlier) == 0, Linger: true}
	var warned []string
	for first := true; ctx.Err() == nil; first = false {
		vips, warnings, inputs, err := s.load()
		if !first {
			time.Sleep(confSettle)
			if inputs.Changed() && !s.failsAgain(err) {
				continue
			}
		}
		if err == nil {
			current = Declaration{VIPs: vips, Linger: true}
		} else if current.Problem != err.Error() {
			current.Problem = err.Error()
			log.Error("cannot read keepalived's config; the last good set of vips stands", "error", hclog.Quote(current.Problem))
		}
		declared.Set(current)
		for _, warning := range warnings {
			if !slices.Contains(warned, warning) {
				log.Warn("skipped in keepalived's config", "cause", hclog.Quote(warning))
			}
		}
		warned = warnings

		for changed := false; !changed; changed = inputs.Changed() {
			select {
			case <-ctx.Done():
				return
			case <-beat(confPoll):
			}
		}
	}
}

// failsAgain tells a lasting fault from an edit in progress where the files
// never look settled, as after an I/O error.
func (s *Source) failsAgain(before error) bool {
	if before == nil {
		return false
	}
	_, _, err := s.Load()
	return err != nil && err.Error() == before.Error()
}

// withEarlier returns the listed VIPs, which may have changed since an earlier
// process ran, and those of its VIPs that do not clash with them.
func (s *Source) withEarlier(earlier []VIP) []VIP {
	vips := slices.Clone(s.listed)
	for _, old := range earlier {
		clashes := func(v VIP) bool {
			return v.Name == old.Name || slices.ContainsFunc(v.Addresses, func(ip netip.Addr) bool { return slices.Contains(old.Addresses, ip) })
		}
		if !slices.ContainsFunc(s.listed, clashes) {
			vips = append(vips, old)
		}
	}
	return vips
}
