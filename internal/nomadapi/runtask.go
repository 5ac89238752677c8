package nomadapi

import (
	"encoding/json"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nomadvip/nomad-vip/internal/decide"
)

// defaultKillTimeout is that of `nomad-vip run`.
const defaultKillTimeout = 5 * time.Second

// wireCommand is the keys in which drivers take a command line.
type wireCommand struct{ Entrypoint, Command, Args configText }

func (c wireCommand) words() []string {
	var words []string
	for _, text := range []configText{c.Entrypoint, c.Command, c.Args} {
		var list []string
		if json.Unmarshal([]byte(text), &list) == nil {
			words = append(words, list...)
		} else if text != "" {
			words = append(words, string(text))
		}
	}
	return words
}

// run returns the task's `nomad-vip run`, or nil if it has none. One that a
// script or an image's own entry point starts cannot be seen.
func (c wireCommand) run() *decide.Run {
	words := c.words()
	start := slices.IndexFunc(words, func(word string) bool { return path.Base(word) == "nomad-vip" })
	if start < 0 || start+1 == len(words) || words[start+1] != "run" {
		return nil
	}
	run := &decide.Run{Program: words[start], KillTimeout: defaultKillTimeout}
	for rest := words[start+2:]; len(rest) > 0 && rest[0] != "--"; rest = rest[1:] {
		if !strings.HasPrefix(rest[0], "-") {
			run.VIP = rest[0]
			break
		}
		flag, value, joined := strings.Cut(strings.TrimLeft(rest[0], "-"), "=")
		if isSwitch := flag == "backup" || flag == "steer" || flag == "require-keepalived"; isSwitch && !joined {
			value = "true"
		} else if !joined && len(rest) > 1 {
			value, rest = rest[1], rest[1:]
		}
		switch flag {
		case "backup":
			run.Backup, _ = strconv.ParseBool(value)
		case "steer":
			run.Steer, _ = strconv.ParseBool(value)
		case "promote":
			run.Promotes = true
		case "vip", "keepalived-conf":
			run.DeclaresVIPs = true
		case "kill-timeout":
			run.KillTimeout, _ = time.ParseDuration(value)
		}
	}
	return run
}
