package main

import (
	"flag"
	"strconv"

	"github.com/nomadvip/nomad-vip/internal/consulkv"
	"github.com/nomadvip/nomad-vip/internal/nomadapi"
	"github.com/nomadvip/nomad-vip/internal/vip/source"
)

// vipFlags defines the flags that declare VIPs.
func vipFlags(flags *flag.FlagSet) *source.Settings {
	s := &source.Settings{}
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
	return s
}

// nomadFlag defines -nomad-address. Its result gives nil when that is empty.
func nomadFlag(flags *flag.FlagSet) func() (*nomadapi.Client, error) {
	address := flags.String("nomad-address", nomadapi.DefaultAddress(), "the Nomad agent's `URL`, by default NOMAD_ADDR")
	return func() (*nomadapi.Client, error) {
		if *address == "" {
			return nil, nil
		}
		return nomadapi.New(*address)
	}
}

// consulFlags defines -consul-address and -consul-prefix. Its result gives nil
// when the address is empty.
func consulFlags(flags *flag.FlagSet) func() (*consulkv.Store, error) {
	address := flags.String("consul-address", consulkv.DefaultAddress(), "the Consul agent's `address`, by default CONSUL_HTTP_ADDR; empty turns Consul off")
	prefix := flags.String("consul-prefix", consulkv.DefaultPrefix, "the `path` under which the keys are")
	return func() (*consulkv.Store, error) {
		if *address == "" {
			return nil, nil
		}
		return consulkv.New(*address, *prefix)
	}
}

func nodeIDFlag(flags *flag.FlagSet) *string {
	return flags.String("node-id", "", "this node's `ID`; by default the Nomad agent is asked")
}
