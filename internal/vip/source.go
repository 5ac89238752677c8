package vip

import (
	"context"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/latest"
)

// Settings is what a user wrote in the plugin block or as flags.
type Settings struct {
	VIPs []string
	// RequireKeepalived is nil when not given.
	RequireKeepalived *bool
}

// Source yields the Declaration for some Settings.
type Source struct {
	listed []VIP
}

// NewSource checks the settings. It reads no file.
func NewSource(s Settings) (*Source, error) {
	listed, err := Parse(s.VIPs, s.RequireKeepalived != nil && *s.RequireKeepalived)
	return &Source{listed: listed}, err
}

// Load returns the VIPs as they are declared now.
func (s *Source) Load() (Declaration, []string, error) {
	return Declaration{VIPs: s.listed}, nil, nil
}

// Follow keeps declared current until ctx ends.
func (s *Source) Follow(_ context.Context, declared *latest.Value[Declaration], _ []VIP, _ hclog.Logger) {
	declared.Set(Declaration{VIPs: s.listed})
}

// Declares reports whether the settings name any VIP or file.
func (s Settings) Declares() bool { return len(s.VIPs) > 0 }

// Qualifies reports whether they say how VIPs are to be read.
func (s Settings) Qualifies() bool { return s.RequireKeepalived != nil }
