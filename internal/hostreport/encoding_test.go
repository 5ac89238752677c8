package hostreport

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Every later release must read this.
func TestFormatOne(t *testing.T) {
	const text = `{"format":1,"boot":"b","serial":7,"vips":{"web":{"held":true,"since":"2026-01-02T03:00:00Z","keepalived":"running","priority":102,` +
		`"steering":"fit","arrivals":["2026-01-02T03:00:00Z"],"left":"2026-01-02T03:00:00Z","cause":"crash"}},` +
		`"allocations":[{"id":"a","namespace":"n","job":"j","group":"g","version":0,"reason":"no_room","detail":"d","since":"2026-01-02T03:00:00Z",` +
		`"served":"2026-01-02T03:00:00Z","ended":true,"runs":[{"vip":"web","task":"t","backup":true,"steer":true,"promotes":true,"declares_vips":true}]}],` +
		`"watched":true,"advised":true,"lacks_rule":"r"}`
	r, err := Decode(text)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(text, r.Encode()); diff != "" {
		t.Error(diff)
	}
}

func TestTheNewerCopyWins(t *testing.T) {
	at := func(boot string, serial int64) string { return Report{Boot: boot, Serial: serial}.Encode() }
	huge := Report{Boot: "a", Serial: 3, LacksRule: strings.Repeat("x", MaxSize)}.Encode()
	for name, c := range map[string]struct{ attribute, variable, want string }{
		"only the attribute":          {at("a", 1), "", "a 1"},
		"the variable is ahead":       {at("a", 1), at("a", 2), "a 2"},
		"its watcher has stopped":     {at("a", 3), at("a", 2), "a 3"},
		"the host has rebooted since": {at("b", 1), at("a", 2), "b 1"},
		"the plugin has gone":         {"", at("a", 2), "publishes no report"},
		"the plugin is frozen":        {at("a", 2), Silenced(at("a", 2)), "stopped answering"},
		"it has spoken since":         {at("a", 3), Silenced(at("a", 2)), "a 3"},
		"a field of a later release":  {`{"format":1,"boot":"a","serial":1,"lease":{}}`, "", "a 1"},
		"a later format":              {at("a", 1), `{"format":2,"serial":"x"}`, "has format 2"},
		"no format":                   {`{"serial":1}`, "", "garbled"},
		"a wrong type":                {`{"format":1,"vips":3}`, at("a", 2), "garbled"},
		"null":                        {"null", "", "garbled"},
		"it has outgrown the limit":   {at("a", 1), huge, "the limit is 1048576"},
		"it has shrunk again":         {huge, at("a", 4), "a 4"},
	} {
		r, err := Newer(c.attribute, c.variable)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(r.Boot, " ", r.Serial)
		}
		if !strings.Contains(got, c.want) || err != nil && r != nil {
			t.Errorf("%s: got %.200s, want %s", name, got, c.want)
		}
	}
}
