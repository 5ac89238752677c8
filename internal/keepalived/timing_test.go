package keepalived

import (
	"testing"
	"time"
)

func TestTiming(t *testing.T) {
	const tenth = 100 * time.Millisecond
	global := func(lines ...string) string { return block("global_defs", lines...) }
	v4 := func(lines ...string) string { return vrrp("a", append(lines, vips("192.0.2.1"))...) }
	for _, c := range []struct {
		conf     string
		want     Timing
		takeover time.Duration
	}{
		{v4(), Timing{Version: 2, Interval: time.Second, Missed: 3}, 40 * tenth},
		{v4("advert_int 0.1"), Timing{Version: 2, Interval: time.Second, Missed: 3}, 40 * tenth},
		{v4("advert_int soon"), Timing{Version: 2, Interval: time.Second, Missed: 3}, 40 * tenth},
		{v4("advert_int 2", "down_timer_adverts 5"), Timing{Version: 2, Interval: 2 * time.Second, Missed: 5}, 110 * tenth},
		{v4("advert_int 0.1") + global("vrrp_version 3"), Timing{Version: 3, Interval: tenth, Missed: 3}, 4 * tenth},
		{global("vrrp_version 3") + v4("version 2"), Timing{Version: 2, Interval: time.Second, Missed: 3}, 40 * tenth},
		{vrrp("a", "advert_int 0.1", vips("2001:db8::1")), Timing{Version: 3, Interval: tenth, Missed: 3}, 4 * tenth},
		{
			global("vrrp_rt_priority 50", "vrrp_higher_prio_send_advert", "vrrp_garp_master_refresh 5") + v4(),
			Timing{Version: 2, Interval: time.Second, Missed: 3, Favoured: true, RealTime: true, LoserAdvertises: true, Reannounces: true}, 40 * tenth,
		},
		{
			global("vrrp_higher_prio_send_advert true", "vrrp_garp_master_refresh 5") + v4("higher_prio_send_advert false", "garp_master_refresh 0"),
			Timing{Version: 2, Interval: time.Second, Missed: 3}, 40 * tenth,
		},
		{global("vrrp_priority -20") + v4(), Timing{Version: 2, Interval: time.Second, Missed: 3, Favoured: true}, 40 * tenth},
		{global("vrrp_strict") + v4("higher_prio_send_advert true"), Timing{Version: 2, Interval: time.Second, Missed: 3}, 40 * tenth},
	} {
		config, _, err := read(tree{}.inMemory(c.conf), mainFile, "n1")
		must(t, err)
		if got := config.Timings["a"]; got != c.want || got.LongestTakeover() != c.takeover {
			t.Errorf("got %+v and %s, want %+v and %s from\n%s", got, got.LongestTakeover(), c.want, c.takeover, c.conf)
		}
	}
}

func TestNoAccept(t *testing.T) {
	for _, c := range []struct {
		global, own      string
		strict, noAccept bool
	}{
		{"", "", false, false},
		{"", "no_accept", false, true},
		{"", "no_accept\naccept", false, false},
		{"", "strict_mode", true, true},
		{"vrrp_strict", "", true, true},
		{"vrrp_strict", "strict_mode off", false, false},
		{"vrrp_strict", "accept", true, true},
		{"vrrp_strict", "version 3", true, true},
		{"vrrp_strict", "version 3\naccept", true, false},
	} {
		config, _, err := read(tree{}.inMemory(vrrp("a", c.own, vips("192.0.2.1"))+block("global_defs", c.global)), mainFile, "n1")
		must(t, err)
		if in := config.Instances[0]; in.Strict != c.strict || in.NoAccept != c.noAccept {
			t.Errorf("got Strict %t and NoAccept %t for %+v", in.Strict, in.NoAccept, c)
		}
	}
}
