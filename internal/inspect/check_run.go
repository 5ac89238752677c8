package inspect

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nomadvip/nomad-vip/internal/nomad"
	"github.com/nomadvip/nomad-vip/internal/nomad/model"
	"github.com/nomadvip/nomad-vip/internal/placement"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// sharedProgram matches the ways to write the path of a share task's copy of nomad-vip.
var sharedProgram = regexp.MustCompile(`(^|/)(alloc|\$\{NOMAD_ALLOC_DIR\})/vip/nomad-vip$`)

func shareMissing(exam *examination, g model.Group) {
	if g.Shares() {
		return
	}
	for _, t := range runTasks(g) {
		var need string
		switch {
		case sharedProgram.MatchString(t.Run.Program):
			need = "runs " + t.Run.Program + ", which a share task puts there"
		case t.OwnNetwork:
			need = "is not on the host's network, so only a share task can show it the VIP"
		case t.Run.Steer:
			need = "has -steer, which reaches the plugin through a share task"
		default:
			continue
		}
		exam.broken("task "+t.Name+" "+need+", and the group has none",
			`add a task with driver = "vip" and config { share = true }, as a prestart sidecar`)
	}
}

// onlyActiveAnswers reports whether every task that could answer for a service is a `run` that waits. task may be empty.
func onlyActiveAnswers(g model.Group, task string) bool {
	answering := where(g.Tasks, func(t model.Task) bool {
		return (t.Hook == "" || t.Sidecar) && t.Driver != attribute.Driver && (task == "" || task == t.Name)
	})
	return len(answering) > 0 && every(answering, func(t model.Task) bool { return t.Run != nil && !t.Run.Promotes })
}

// isVIP reports whether a service's address is a VIP, and so leads to the holder from any copy.
func (snap *Snapshot) isVIP(address string) bool {
	return strings.Contains(address, ".vip.") || slices.ContainsFunc(snap.vips, func(v VIP) bool { return slices.Contains(v.Addresses, addressIn(address)) })
}

// activeOnlyChecks returns the checks that fail while a `run` waits. Of a script, that cannot be told.
func (snap *Snapshot) activeOnlyChecks(g model.Group) []model.Check {
	return where(g.Checks, func(c model.Check) bool { return !c.Script && !snap.isVIP(c.Address) && onlyActiveAnswers(g, c.Task) })
}

// serviceListsStandbys leaves alone a service with an address of its own, which may be a name for the VIP.
func serviceListsStandbys(exam *examination, g model.Group) {
	for _, s := range g.Services {
		nodesAddress := s.Address == "" || strings.Contains(s.Address, "${") && !exam.isVIP(s.Address) && !strings.Contains(s.Address, "meta")
		filtered := s.Checked && !s.InNomad // only Consul leaves out a copy that fails its check
		if waitsEverywhere(g) && nodesAddress && !filtered && (onlyActiveAnswers(g, s.Task) || g.StandsBy() && !s.InTask) {
			name, _ := literalName(cmp.Or(append(awaitedVIPs(g, nomad.Node{}), "NAME")...))
			exam.broken("its service "+s.Name+" lists every copy, also the waiting ones, where nothing listens",
				fmt.Sprintf(`give the service address = "${attr.%s}"; or, with Consul, a tcp check`, attribute.Key(cmp.Or(name, "NAME"), "address")))
		}
	}
}

func countsForHealth(c model.Check) bool { return !c.IgnoredOnUpdate }

func runUpdateStalls(exam *examination, g model.Group) {
	stalling := where(exam.activeOnlyChecks(g), countsForHealth)
	deploys := g.Type == "service" || g.Type == "system" && exam.deploysSystemJobs()
	if deploys && g.Update.MaxParallel > 0 && g.Update.HealthCheck == "checks" && len(stalling) > 0 {
		exam.advice("only the active copy passes the check of service "+stalling[0].Service+", so an update will stall and fail",
			`write health_check = "task_states" in its update block, and test the program with -verify and -check`)
	}
	// Nomad counts each copy that it cannot place towards max_parallel.
	room := len(accepting(exam.candidates(), g))
	placed := where(exam.Allocations, func(a model.Allocation) bool { return a.Live && a.Group.ID() == g.ID() })
	if g.Runs() && g.Type == "service" && g.Update.MaxParallel > 0 && room > 0 && g.Count-max(room, len(placed)) >= g.Update.MaxParallel {
		exam.advice(fmt.Sprintf("only %d of its %d copies can have a candidate that is up and eligible, so an update will replace none", room, g.Count),
			fmt.Sprintf("update it with a count of %d until the others are back", room))
	}
}

// runCanary finds a group whose canaries have no candidate of their own.
func runCanary(exam *examination, g model.Group) {
	for _, t := range runTasks(g) {
		name, _ := literalName(t.Run.VIP)
		if n := len(exam.candidatesFor(name)); n > 0 && g.Update.Canary > 0 && g.Count+g.Update.Canary > n {
			exam.broken(fmt.Sprintf("its %d copies and %d canaries need a candidate each, and VIP %s has %d: a canary is either never placed, "+
				"or starts its program beside the old one", g.Count, g.Update.Canary, name, n),
				"remove canary from its update block, since with -steer the first new copy is tried on the VIP anyway; or lower its count")
			return
		}
	}
}

func runCheckRestarts(exam *examination, g model.Group) {
	for _, c := range exam.activeOnlyChecks(g) {
		if c.Restarts {
			exam.broken("only the active copy passes the check of service "+c.Service+", so its check_restart restarts every waiting copy",
				"take check_restart out, and give `run` a -check, which tests only the active copy")
		}
	}
}

func runKillTimeout(exam *examination, g model.Group) {
	for _, t := range runTasks(g) {
		if limit := t.KillTimeout; limit < t.Run.KillTimeout {
			exam.advice(
				fmt.Sprintf("Nomad kills task %s after %s, before the %s that -kill-timeout gives its program", t.Name, limit, t.Run.KillTimeout),
				fmt.Sprintf("set the task's kill_timeout to at least %s, or lower -kill-timeout", t.Run.KillTimeout))
		}
	}
}

// runStopSignal skips a `run` that a script starts, since the script gets the signal.
func runStopSignal(exam *examination, g model.Group) {
	for _, t := range where(runTasks(g), func(t model.Task) bool { return t.Run.Program != "" }) {
		const harm = " that `run` does not take for a stop: the VIP is then not handed over, and a waiting copy is killed"
		switch {
		case t.Driver == "podman" || t.Driver == "docker" && t.KillSignal == "":
			if !t.Run.StopSignal {
				exam.advice("task "+t.Name+" is stopped with its image's STOPSIGNAL, and that may be one"+harm,
					"give `run` that signal as -stop-signal, or under Docker set kill_signal = \"SIGTERM\"")
			}
		case t.Run.MissesStop:
			exam.broken(fmt.Sprintf("task %s is stopped with %.40q, a signal", t.Name, t.KillSignal)+harm,
				"set kill_signal = \"SIGTERM\", or give `run` that signal as -stop-signal")
		}
	}
}

// runFollows does not report a group that follows one VIP and waits for another.
func runFollows(exam *examination, g model.Group) {
	for _, t := range runTasks(g) {
		name, _ := literalName(t.Run.VIP)
		byConstraint := slices.ContainsFunc(g.Constraints, func(c model.Constraint) bool {
			return placement.MovesWithVIP(c) && (c.HeldKey() == attribute.AnyHeld || c.HeldKey() == attribute.Key(name, attribute.FieldHeld))
		})
		if byConstraint || slices.ContainsFunc(g.Devices, func(d model.DeviceRequest) bool { return d.Name == "" || d.Name == name }) {
			exam.advice("task "+t.Name+" uses `run`, but the group is placed by who holds the VIP, so no copy waits and a takeover needs the servers",
				"take out that constraint or device; to keep the group on the candidates, write operator = \"is_set\"")
			return
		}
	}
}
