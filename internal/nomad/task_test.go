package nomad

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
)

func TestRunIsFoundInEachDriversCommandLine(t *testing.T) {
	for config, want := range map[string]*model.Run{
		`{"command": "/bin/nomad-vip", "args": ["run", "web", "--", "haproxy", "-steer"]}`: {
			Program: "/bin/nomad-vip", VIP: "web", KillTimeout: 5 * time.Second,
		},
		`{"entrypoint": ["/alloc/vip/nomad-vip", "run", "-steer", "-check", "true", "--kill-timeout=9s", "db", "--"], "command": "redis"}`: {
			Program: "/alloc/vip/nomad-vip", VIP: "db", Steer: true, KillTimeout: 9 * time.Second,
		},
		`{"args": ["nomad-vip", "run", "-backup", "-steer=false", "-vip", "a=::1", "-promote", "run", "a"]}`: {
			Program: "nomad-vip", VIP: "a", Backup: true, DeclaresVIPs: true, Promotes: true, KillTimeout: 5 * time.Second, Lease: 15 * time.Second,
		},
		`{"args": ["nomad-vip", "run", "-kill-signal", "${meta.signal}", "-steer", "-later", "1", "${meta.vip}", "--", "a"]}`: {
			Program: "nomad-vip", VIP: "${meta.vip}", Steer: true, KillTimeout: 5 * time.Second,
		},
		`{"args": ["nomad-vip", "run", "---"]}`:       {Program: "nomad-vip", VIP: "---", KillTimeout: 5 * time.Second},
		`{"command": "nomad-vip", "args": ["watch"]}`: nil,
		`{"command": "nomad-vip", "args": 3}`:         nil,
		`{"command": "npm", "args": ["run"]}`:         nil,
	} {
		var c wireCommand
		if err := json.Unmarshal([]byte(config), &c); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, runIn(c.words(), "")); diff != "" {
			t.Errorf("%s: %s", config, diff)
		}
	}
}
