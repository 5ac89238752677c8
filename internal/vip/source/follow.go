package source

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"reflect"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
)

const (
	// poll is how often the config's files and keepalived's sockets are checked.
	// Unlike inotify, a read follows renames, swapped symlinks and new directories
	// with no upkeep.
	poll = time.Second
	// settle is how long the files must stay as they are for an edit to count.
	settle = 300 * time.Millisecond
)

// files is one read of keepalived's config.
type files struct {
	vips     []vip.VIP
	warnings []string
	inputs   keepalived.Inputs
	err      error
}

// Follow keeps declared current until ctx ends. What keepalived runs counts: an
// edit takes effect once keepalived has loaded it, or at once while none runs.
// A mistake in the files is reported when it is saved, and the last good set stays.
func (s *Source) Follow(ctx context.Context, earlier vip.Declaration, declared *latest.Value[vip.Declaration], log hclog.Logger) {
	if s.settings.KeepalivedConf == "" {
		declared.Set(vip.Declaration{VIPs: s.listed})
		return
	}
	readSockets := s.sockets
	if readSockets == nil {
		probe := kernel.OpenVRRPProbe()
		defer probe.Close()
		readSockets = probe.Read
	}

	running := s.inherit(earlier)
	var now, logged files
	for first := true; ; first = false {
		// The sockets come first. A reload between the two reads is then seen at the next poll.
		sockets, err := readSockets(running.LoadedBy)
		if err != nil {
			sockets = running.LoadedBy // the monitor reports an unreadable kernel
		}
		// keepalived has no socket while its VRRP process is down or its links are gone. Only its copy then shows a reload or an exit.
		own := running.source
		if first || sockets != running.LoadedBy || sockets == "" && own != nil && own.Changed() {
			now, own = s.readFiles(), s.readCopy()
		} else if now.inputs.Changed() {
			now = s.readSettled(now)
		}
		s.lastRead.Store(new(now))
		running.update(now, sockets, own)
		if last, _ := declared.Get(); last == nil || !reflect.DeepEqual(*last, running.Declaration) {
			declared.Set(running.Declaration)
		}
		logNews(log, logged, now)
		logged = now

		select {
		case <-ctx.Done():
			return
		case <-kernel.Beat(poll):
		}
	}
}

// Doubts reports whether the files may have other addresses for a VIP by now, or place them otherwise.
func (s *Source) Doubts(v vip.VIP) bool {
	read := s.lastRead.Load()
	if read == nil || v.Instance == nil {
		return false
	}
	unchanged := func(written vip.VIP) bool {
		return sharedAddresses(v, written) == len(v.Addresses) && v.ExactLink == written.ExactLink && v.VMAC == written.VMAC &&
			!slices.ContainsFunc(v.Prefixes, func(p netip.Prefix) bool { return !written.AllowsPrefix(p) })
	}
	return !slices.ContainsFunc(read.vips, unchanged) || read.inputs.Changed()
}

// configCopy is keepalived's own copy of the config that it runs, and the VIPs in it.
type configCopy struct {
	kernel.ConfigCopy
	vips []vip.VIP
}

// readCopy returns nil if there is no usable copy of the config: no keepalived
// runs, it is too old to keep one, or this process may not look into it.
func (s *Source) readCopy() *configCopy {
	for _, found := range s.copies() {
		text, err := os.ReadFile(found.Path)
		if err != nil || !found.SameFile(keepalived.CopyOf(string(text)), s.settings.KeepalivedConf) {
			continue // it may be another keepalived's
		}
		config, err := keepalived.ReadCopy(string(text), s.settings.KeepalivedConf, s.settings.ConfigID)
		if err != nil {
			return nil
		}
		vips, err := s.withInstances(config.Instances)
		if err != nil {
			return nil
		}
		return &configCopy{found, vips}
	}
	return nil
}

// readSettled returns the files as they are now, or before if they are being written.
func (s *Source) readSettled(before files) files {
	now := s.readFiles()
	time.Sleep(settle)
	if !now.inputs.Changed() {
		return now
	}
	before.inputs = now.inputs
	return before
}

func logNews(log hclog.Logger, before, now files) {
	if now.err != nil && (before.err == nil || before.err.Error() != now.err.Error()) {
		log.Error("cannot read keepalived's config; the last good set of vips stands", "error", hclog.Quote(now.err.Error()))
	}
	for _, warning := range now.warnings {
		if !slices.Contains(before.warnings, warning) {
			log.Warn("skipped in keepalived's config", "cause", hclog.Quote(warning))
		}
	}
}

// inherit returns the set to start from: the listed VIPs, which may have changed
// since an earlier process ran, and those of its VIPs that do not clash with them.
func (s *Source) inherit(earlier vip.Declaration) loaded {
	origin := fmt.Sprintf("%q %q %q %t %t", s.settings.KeepalivedConf, s.settings.ConfigID, s.settings.VIPs,
		s.settings.requireKeepalived(true), s.settings.requireKeepalived(false))
	if earlier.Origin == origin {
		return loaded{Declaration: earlier, guessed: earlier.LoadedBy == ""}
	}
	vips := slices.Clone(s.listed)
	for _, old := range earlier.VIPs {
		if !slices.ContainsFunc(s.listed, func(v vip.VIP) bool { return v.Name == old.Name || sharedAddresses(v, old) > 0 }) {
			vips = append(vips, old)
		}
	}
	return loaded{Declaration: vip.Declaration{VIPs: vips, Partial: len(earlier.VIPs) == 0, Origin: origin}, guessed: true}
}
