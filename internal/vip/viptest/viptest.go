// Package viptest has what the tests of several packages need to write VIPs down.
package viptest

import (
	"flag"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/nomadvip/nomad-vip/internal/vip"
)

// Main runs a package's tests with their properties seeded.
func Main(m *testing.M) {
	// The command line, parsed later, can still choose others.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// Specs writes VIPs as Parse reads them, with a ! after those that require keepalived.
func Specs(vips []vip.VIP) string {
	var out []string
	for _, v := range vips {
		spec := strings.TrimSuffix(v.Name+"="+vip.JoinAddresses(v.Addresses)+"@"+v.Interface, "@")
		if v.RequireKeepalived {
			spec += "!"
		}
		out = append(out, spec)
	}
	return strings.Join(out, " ")
}

// MustParse undoes Specs.
func MustParse(text string) []vip.VIP {
	var vips []vip.VIP
	for spec := range strings.FieldsSeq(text) {
		spec, required := strings.CutSuffix(spec, "!")
		v, err := vip.Parse([]string{spec}, required)
		if err != nil {
			panic(err)
		}
		vips = append(vips, v...)
	}
	return vips
}

// AnyVIPs draws VIPs sorted by name, with any address that keepalived may have.
func AnyVIPs(t *rapid.T) []vip.VIP {
	ip := rapid.Map(rapid.SampledFrom([]string{"192.0.2.1", "2001:db8::1", "fe80::1", "0.0.0.0", "239.1.1.1"}), netip.MustParseAddr)
	var vips []vip.VIP
	for _, name := range []string{"A", "_held", "a", "a-b", "a_b", "addresses"} {
		if rapid.Bool().Draw(t, name) {
			vips = append(vips, vip.VIP{
				Name:              name,
				Addresses:         rapid.SliceOfNDistinct(ip, 1, 3, rapid.ID).Draw(t, "addresses"),
				Interface:         rapid.SampledFrom([]string{"", "eth0.10"}).Draw(t, "interface"),
				FormerNames:       rapid.SampledFrom([][]string{nil, {name + "-old", name + "-older"}}).Draw(t, "former"),
				Links:             rapid.SampledFrom([]map[netip.Addr]string{nil, {netip.MustParseAddr("fe80::1"): "a,b", netip.MustParseAddr("192.0.2.1"): "lo"}}).Draw(t, "links"),
				RequireKeepalived: rapid.Bool().Draw(t, "required"),
			})
		}
	}
	return vips
}

// WriteFile writes a file and the directories above it.
func WriteFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// Reading returns a reading in which the named VIPs are held.
func Reading(vips []vip.VIP, held ...string) *vip.Reading {
	r := &vip.Reading{}
	for _, v := range vips {
		s := vip.State{VIP: v, Reason: vip.Absent}
		if slices.Contains(held, v.Name) {
			s.Reason = vip.Held
		}
		r.States = append(r.States, s)
	}
	return r
}
