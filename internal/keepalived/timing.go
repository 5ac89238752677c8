package keepalived

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Timing is what decides how soon an instance's clients recover from a dead holder or a split brain.
type Timing struct {
	// Version is VRRP's, 2 or 3.
	Version  int
	Interval time.Duration
	// Missed is how many adverts a backup waits for before it takes over.
	Missed int
	// Favoured means that the VRRP process has a raised or a real-time priority.
	Favoured bool
	// RealTime is vrrp_rt_priority.
	RealTime bool
	// LoserAdvertises is higher_prio_send_advert, and Reannounces is garp_master_refresh.
	LoserAdvertises, Reannounces bool
}

// LongestTakeover returns how long a backup can take to replace a holder that has gone silent.
func (t Timing) LongestTakeover() time.Duration {
	skew := t.Interval
	if t.Version == 2 {
		skew = time.Second
	}
	return time.Duration(t.Missed)*t.Interval + skew
}

// timingKeywords are those of an instance and of global_defs that Timing is made from.
var timingKeywords = wordSet(`advert_int down_timer_adverts version vrrp_version vrrp_priority vrrp_rt_priority strict_mode vrrp_strict
	higher_prio_send_advert vrrp_higher_prio_send_advert garp_master_refresh vrrp_garp_master_refresh`)

// timingSettings has the last argument that a block gives each of those.
type timingSettings map[string]string

func (s timingSettings) note(st statement) {
	if timingKeywords[st.words[0]] {
		s[st.words[0]] = slices.Concat(st.words[1:], []string{"true"})[0]
	}
}

func isOn(text string) bool { return slices.Contains([]string{"true", "on", "yes"}, text) }

func (in *instance) version(global timingSettings) int {
	if in.family == 128 || cmp.Or(in.timingSettings["version"], global["vrrp_version"]) == "3" {
		return 3
	}
	return 2
}

// timing takes a value that is not valid for a missing one, as keepalived does.
func (in *instance) timing(global timingSettings) Timing {
	own := in.timingSettings
	number := func(text string) float64 {
		n, _ := strconv.ParseFloat(text, 64)
		return max(n, 0)
	}
	realTime := number(global["vrrp_rt_priority"]) > 0
	t := Timing{
		Version:         in.version(global),
		Interval:        cmp.Or(time.Duration(number(own["advert_int"])*float64(time.Second)), time.Second),
		Missed:          cmp.Or(int(number(own["down_timer_adverts"])), 3),
		Favoured:        strings.HasPrefix(global["vrrp_priority"], "-") || realTime,
		RealTime:        realTime,
		LoserAdvertises: !in.Strict && isOn(cmp.Or(own["higher_prio_send_advert"], global["vrrp_higher_prio_send_advert"])),
		Reannounces:     number(cmp.Or(own["garp_master_refresh"], global["vrrp_garp_master_refresh"])) > 0,
	}
	if t.Version == 2 { // VRRP 2 has only whole seconds
		t.Interval = max(t.Interval.Round(time.Second), time.Second)
	}
	return t
}
