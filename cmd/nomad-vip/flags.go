package main

import (
	"errors"
	"flag"

	"github.com/nomadvip/nomad-vip/internal/holderkey"
	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
)

var errNoNomad = errors.New("this needs Nomad: give a -nomad-address")

// nomadFlag defines -nomad-address. Its result gives errNoNomad when that is empty.
func nomadFlag(flags *flag.FlagSet) func() (*nomad.Client, error) {
	address := flags.String("nomad-address", nomad.DefaultAddress(), "the Nomad agent's `URL`, by default NOMAD_ADDR")
	return func() (*nomad.Client, error) {
		if *address == "" {
			return nil, errNoNomad
		}
		return nomad.New(*address)
	}
}

// consulFlags defines -consul-address and -consul-prefix. Its result gives nil
// when the address is empty.
func consulFlags(flags *flag.FlagSet) func() (*holderkey.Store, error) {
	address := flags.String("consul-address", holderkey.DefaultAddress(), "the Consul agent's `address`, by default CONSUL_HTTP_ADDR; empty turns Consul off")
	prefix := flags.String("consul-prefix", holderkey.DefaultPrefix, "the `path` under which the keys are")
	return func() (*holderkey.Store, error) {
		if *address == "" {
			return nil, nil
		}
		return holderkey.New(*address, *prefix)
	}
}

func nodeIDFlag(flags *flag.FlagSet) *string {
	return flags.String("node-id", "", "this node's `ID`; by default the Nomad agent is asked")
}

func vipFlags(flags *flag.FlagSet) *source.Settings {
	settings := &source.Settings{}
	settings.DefineFlags(flags)
	return settings
}
