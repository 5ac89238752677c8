package main

import (
	"strings"
	"testing"
)

// loopbackVIPs are one VIP that every host holds, and one that none does.
const loopbackVIPs = " -vip web=127.0.0.1/8@lo -vip away=2001:db8:dead::1,2001:db8:dead::2 "

func TestListShowsWhyEachVIPIsHeldOrNot(t *testing.T) {
	isolate(t)
	for line, want := range map[string]string{
		"list" + loopbackVIPs: `NAME  HELD   REASON  INTERFACE  ADDRESSES
web   true   held    lo         127.0.0.1
away  false  absent  -          2001:db8:dead::1,2001:db8:dead::2
`,
		"list -vip 127.0.0.1": `NAME        HELD   REASON    INTERFACE  ADDRESSES
_127_0_0_1  false  loopback  lo         127.0.0.1
`,
	} {
		if got := invoke(t.Context(), line); got != (invocation{0, want, ""}) {
			t.Errorf("%s: got %+v", line, got)
		}
	}
}

func TestListJSON(t *testing.T) {
	isolate(t)
	writeConf(t, "global_defs {\n}\n")
	for flags, want := range map[string]string{
		loopbackVIPs: `[{"name":"web","addresses":["127.0.0.1"],"held":true,"reason":"held","interface":"lo"},` +
			`{"name":"away","addresses":["2001:db8:dead::1","2001:db8:dead::2"],"held":false,"reason":"absent","interface":""}]`,
		"-keepalived-conf k.conf": "[]",
	} {
		got := invoke(t.Context(), "list -json "+flags)
		if got.code != 0 || strings.Join(strings.Fields(got.stdout), "") != want {
			t.Errorf("%s: got %+v", flags, got)
		}
	}
}

func TestListWarnsOnStderrOfWhatKeepalivedSkips(t *testing.T) {
	isolate(t)
	writeConf(t, "vrrp_instance VI.1 {\n virtual_ipaddress {\n  192.0.2.300\n  @lb1 2001:db8:dead::1\n }\n}\n")
	got := invoke(t.Context(), "list -keepalived-conf k.conf -keepalived-config-id lb1")
	if got.code != 0 || !strings.Contains(got.stdout, "VI_1  false  absent") || !strings.HasPrefix(got.stderr, "nomad-vip: warning: k.conf:3: skipped") {
		t.Errorf("got %+v", got)
	}
}
