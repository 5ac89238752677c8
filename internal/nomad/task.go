package nomad

import (
	"encoding/json"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/run/cmdline"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

type wireTask struct {
	Name, Driver, Kind, KillSignal string
	Meta, Env                      map[string]string
	Constraints                    []api.Constraint
	KillTimeout, ShutdownDelay     time.Duration
	Lifecycle                      api.TaskLifecycle
	Identity                       struct{ Env, File bool }
	Services                       []wireService
	Templates                      []wireTemplate
	Config                         struct {
		WaitFor             configText `json:"wait_for"`
		ExitWithout         configText `json:"exit_without"`
		NetworkMode         configText `json:"network_mode"`
		Share, Image, Ports configText
		wireCommand
	}
	Resources struct {
		CPU, Cores, MemoryMB int
		SecretsMB            int
		Devices              []struct {
			Name  string
			Count int
		}
	}
}

// configText is a key of a task's config. Nomad stores whatever the job's author
// wrote there, and one job's wrong type must not make the whole list unreadable.
type configText string

func (t *configText) UnmarshalJSON(data []byte) error {
	if text := string(data); text != "null" {
		if err := json.Unmarshal(data, (*string)(t)); err != nil {
			*t = configText(text)
		}
	}
	return nil
}

func (j wireJob) task(g wireGroup, w wireTask, bridged bool) model.Task {
	words := w.Config.words()
	t := model.Task{
		Name: w.Name, Driver: w.Driver, Hook: w.Lifecycle.Hook, Sidecar: w.Lifecycle.Sidecar, Run: runIn(words, w.KillSignal),
		KillSignal: w.KillSignal, KillTimeout: w.KillTimeout, OwnNetwork: bridged, ConnectProxy: strings.HasPrefix(w.Kind, "connect-proxy:"),
		DoesNothing: len(words) == 1 && path.Base(words[0]) == "true", Identity: w.Identity.Env || w.Identity.File,
	}
	t.TemplatesRead = systemsRead(w.Templates)
	switch w.Driver {
	case "docker", "podman":
		t.OwnNetwork = w.Config.NetworkMode != "host"
		t.MapsPorts = t.OwnNetwork && w.Config.Ports != ""
	case attribute.Driver:
		t.Share = w.Config.Share == "true"
		t.WaitFor, t.ExitWithout = strings.TrimSpace(string(w.Config.WaitFor)), strings.TrimSpace(string(w.Config.ExitWithout))
	}
	if t.Run != nil && strings.Contains(t.Run.VIP, "${") {
		t.Run.VIP = model.Interpolate(model.Interpolate(t.Run.VIP, w.Env), j.variables(g, w))
	}
	if j.ID == "nomad-vip" || strings.Contains(path.Base(string(w.Config.Command))+string(w.Config.Image), "nomad-vip") {
		if args := w.Config.Args.words(); len(args) > 0 && args[0] == "watch" {
			t.Watch = args
		}
	}
	return t
}

// variables returns those of a task's variables that the job alone settles.
func (j wireJob) variables(g wireGroup, t wireTask) map[string]string {
	values := map[string]string{
		"NOMAD_JOB_ID": j.ID, "NOMAD_JOB_NAME": j.Name, "NOMAD_NAMESPACE": j.Namespace,
		"NOMAD_GROUP_NAME": g.Name, "NOMAD_TASK_NAME": t.Name, "NOMAD_REGION": j.Region, "node.region": j.Region,
	}
	for _, meta := range []map[string]string{j.Meta, g.Meta, t.Meta} {
		for key, value := range meta {
			for _, spelt := range []string{key, strings.ReplaceAll(key, "-", "_")} {
				values["NOMAD_META_"+spelt], values["NOMAD_META_"+strings.ToUpper(spelt)] = value, value
			}
		}
	}
	return values
}

// wireCommand is the keys in which drivers take a command line.
type wireCommand struct{ Entrypoint, Command, Args configText }

func (c wireCommand) words() []string {
	return slices.Concat(c.Entrypoint.words(), c.Command.words(), c.Args.words())
}

// words reads a list of strings, or one string.
func (t configText) words() (list []string) {
	if t != "" && (t[0] != '[' || json.Unmarshal([]byte(t), &list) != nil) {
		return []string{string(t)}
	}
	return list
}

// runIn returns a command line's `nomad-vip run`, or nil if it has none. One that a
// script or an image's own entry point starts shows only in its host's report.
func runIn(words []string, killSignal string) *model.Run {
	start := slices.IndexFunc(words, func(word string) bool { return path.Base(word) == "nomad-vip" })
	if start < 0 || start+1 == len(words) || words[start+1] != "run" {
		return nil
	}
	o := cmdline.InJob(words[start+2:])
	return &model.Run{
		Program: words[start], VIP: o.Name, Backup: o.Backup, Steer: o.Steer, Promotes: o.Promote != nil,
		DeclaresVIPs: o.VIPs.Declares(), KillTimeout: o.KillTimeout,
		StopSignal: o.StopSignal != 0, MissesStop: killSignal != "" && !o.StopsOn(cmdline.SignalNamed(killSignal)),
		Lease: o.Lease, Ready: o.Ready != nil, Releases: o.Release != nil, OwnStateDir: o.StateDir != "",
	}
}
