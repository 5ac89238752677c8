package nomad

import (
	"encoding/json"
	"path"
	"slices"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/run/cmdline"
)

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
func (c wireCommand) run() *model.Run {
	words := c.words()
	start := slices.IndexFunc(words, func(word string) bool { return path.Base(word) == "nomad-vip" })
	if start < 0 || start+1 == len(words) || words[start+1] != "run" {
		return nil
	}
	o := cmdline.InJob(words[start+2:])
	return &model.Run{
		Program: words[start], VIP: o.Name, Backup: o.Backup, Steer: o.Steer, Promotes: o.Promote != nil,
		DeclaresVIPs: o.VIPs.Declares(), KillTimeout: o.KillTimeout,
	}
}
