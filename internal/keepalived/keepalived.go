// Package keepalived reads keepalived.conf as keepalived 2.2 does, quirks
// included, to learn which addresses each vrrp_instance moves.
//
// Text passes through three stages. The includer yields the lines of the
// files. The scanner applies conditionals, variables and loops to them and cuts
// them into statements. The parser follows the blocks that the statements form.
//
// The files hold passwords, so a message quotes at most one word of them.
package keepalived

import (
	"fmt"
	"net/netip"
	"os"
	"strings"
)

// DefaultPath is where keepalived looks for its configuration.
const DefaultPath = "/etc/keepalived/keepalived.conf"

// Position is a line of a file, counted from 1.
type Position struct {
	File string
	Line int
}

// String returns "file:line".
func (p Position) String() string {
	return fmt.Sprintf("%s:%d", printable(p.File), p.Line)
}

// Instance is a vrrp_instance.
type Instance struct {
	// Name is as written, and may hold any character.
	Name string
	// Addresses lists virtual_ipaddress and then virtual_ipaddress_excluded,
	// in file order, each address once and without a zone.
	Addresses []netip.Addr
	// Interface is where VRRP runs, or empty. With dev or use_vmac, an address
	// is on another link.
	Interface string
	// Scripts lists what the instance tracks, and then what its sync group does.
	Scripts []Script
	At      Position
}

// Script is a vrrp_script as one instance tracks it.
type Script struct {
	Name, Command string
	// Weight is the one in effect for that instance. At 0, a failure of the
	// script puts the instance in FAULT.
	Weight int
	// At is the vrrp_script line.
	At Position
}

// Config is what keepalived makes of its files.
type Config struct {
	// Instances is in file order, without those that have no address.
	Instances []Instance
	// Warnings tells what was skipped, each as "file:line: cause". Past 100,
	// a last one counts the rest.
	Warnings []string
}

// Read reads the configuration at path. id is what keepalived is given with
// -i; empty means the short host name.
//
// The Inputs are valid even with an error, and tell when to try again. Read
// pauses for at most 0.1 s when files have only just been written.
func Read(path, id string) (Config, Inputs, error) {
	var host string
	if id == "" {
		var err error
		if host, err = os.Hostname(); err != nil {
			return Config{}, Inputs{unsettled: true}, fmt.Errorf("reading the host name: %w", err)
		}
		id, _, _ = strings.Cut(host, ".")
	}
	config, inputs, err := read(hostFiles{}, path, id)
	inputs.host = host
	return config, inputs, err
}

func read(files fileSystem, path, id string) (Config, Inputs, error) {
	rep := &report{}
	rec := newRecorder(files)
	inc := &includer{report: rep, recorder: rec}
	inc.openMain(path)

	instances := newParser(newScanner(rep, inc, id)).parse()
	if len(instances) == 0 && rep.suspect != nil {
		rep.failWith(fmt.Errorf("%w; no VIP is left", rep.suspect))
	}
	if rep.err != nil {
		return Config{}, rec.inputs, rep.err
	}
	return Config{Instances: instances, Warnings: rep.allWarnings()}, rec.inputs, nil
}
