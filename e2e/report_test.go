//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"syscall"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
	"github.com/nomadvip/nomad-vip/internal/hostreport"
)

const (
	reportsPath = "nomad/jobs/nomad-vip/reports/"
	lagNote     = "may be 10 s old"
)

// awaitVariable waits until the host's Nomad variable has a report that says whether it holds the VIP.
func awaitVariable(l *lab.Lab, h *lab.Host, held bool) {
	awaitReport(l, h, func(web hostreport.VIP) error { return lab.Equal(web.Held, held) })
}

func awaitReport(l *lab.Lab, h *lab.Host, check func(web hostreport.VIP) error) {
	path := reportsPath + h.AwaitStatus("ready").ID
	l.Await("the report of "+h.Name+" in its variable", func() error {
		items, _, err := l.Nomad.Variables().GetVariableItems(path, nil)
		if err != nil {
			return err
		}
		r, err := hostreport.Decode(items["report"])
		if err != nil {
			return err
		}
		return check(r.VIPs["web"])
	})
}

func awaitReported(l *lab.Lab, holder, backup *lab.Host, more ...string) string {
	return awaitStatus(l, l.N1, withoutConsul, 0, append(more, "web held "+holder.Name+" *",
		"steered g run "+holder.Name+" * in place active", "steered g run "+backup.Name+" * in place ready")...)
}

func TestCoreReportsAreOnlyLaterWithoutTheirACLRule(t *testing.T) {
	s := startSteered(t, lab.Config{NoWatcher: true}, false)
	policy := s.File("jobs/watcher.policy.hcl")
	withoutRule := regexp.MustCompile(`(?s)variables \{.*\}\n  \}`).ReplaceAllString(policy, "")
	s.ApplyPolicy("nomad-vip", withoutRule)
	_, _, err := s.Nomad.Variables().Create(&nomad.Variable{Path: reportsPath + "a-purged-node", Items: nomad.VariableItems{"report": "{}"}}, nil)
	s.Must(err)
	s.RunWatcher("consul_address=")
	s.submitEverywhere()
	s.SettleOn(s.N1)

	s.MustMove("web n2", 0, "web has moved from n1 to n2")
	awaitReported(s.Lab, s.N2, s.N1, "note: what is known of n1, n2 "+lagNote+"*")
	found := awaitDoctor(s.Lab, s.N1, 0, append(releaseFindings(s.N1), "acl_missing: 5 to 10 s late")...)
	s.Must(lab.Contains(found.Findings[len(found.Findings)-1].Fix, reportsPath+"*"))

	s.ApplyPolicy("nomad-vip", policy)
	awaitVariable(s.Lab, s.N1, false)
	awaitVariable(s.Lab, s.N2, true)
	awaitDoctor(s.Lab, s.N1, 0, releaseFindings(s.N1)...)
	s.MustMove("web n1", 0, "web has moved from n2 to n1")
	awaitVariable(s.Lab, s.N1, true)
	s.Await("no note of a lag, and one variable for each node", func() error {
		variables, _, err := s.Nomad.Variables().PrefixList(reportsPath, nil)
		return cmp.Or(err, lab.Equal(len(variables), 2), lab.Equal(strings.Contains(awaitReported(s.Lab, s.N1, s.N2), lagNote), false))
	})
}

func TestAReportThatCannotBeReadMakesItsHostUnknown(t *testing.T) {
	s := startSteered(t, lab.Config{}, false)
	s.submitEverywhere()
	s.SettleOn(s.N1)
	arrivals, path := s.Arrivals.Load(), reportsPath+s.N2.AwaitStatus("ready").ID
	for text, why := range map[string]string{"\x1b[2J{": "is garbled", `{"format":2}`: "has format 2"} {
		s.Await("n2 to be unknown", func() error {
			// The watcher may put it right at any moment.
			_, _, err := s.Nomad.Variables().Update(&nomad.Variable{Path: path, Items: nomad.VariableItems{"report": text}}, nil)
			status := s.N1.Try("nomad-vip status")
			return cmp.Or(err, lab.Contains(status.Stdout, "problem: node n2 is unknown, since in its Nomad variable, its report "+why),
				lab.Equal(strings.Count(status.Stdout, "problem:"), 1), lab.Equal(status.Code, 2))
		})
	}
	awaitReported(s.Lab, s.N1, s.N2)
	s.Must(lab.Equal(s.Arrivals.Load(), arrivals))
}

func TestAWatcherInAnUntrustedNamespaceAddsNothingToTheReport(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true, Client: pluginBlock(`steer_namespaces = ["other"]`)})
	l.Submit(l.Idler("web", onHolder, "", ""))
	awaitStatus(l, l.N2, "", 0, "web g follow n1 * in place in_place", "note: what is known of n1, n2 "+lagNote+"*")
	awaitDoctor(l, l.N1, 0, "watcher_passive: does not listen to the watcher's namespace")
	lab.AwaitCaughtUp(l.N1)
	r, err := hostreport.Decode(l.N1.AwaitStatus("ready").Attributes[hostreport.Attribute])
	l.Must(err)
	variables, _, err := l.Nomad.Variables().PrefixList(reportsPath, nil)
	l.Must(cmp.Or(err, lab.Equal(len(variables), 0), lab.Equal(r.Watched, false), lab.Equal(len(r.Allocations), 0)))
}

// unsteered returns the steered job under another name, with this script in place of its `run`.
func unsteered(l *lab.Lab, name, script string) *nomad.Job {
	job := l.SteeredJob("count = 2")
	job.ID, job.Name = &name, &name
	job.TaskGroups[0].Tasks[1].Config = map[string]any{"command": "/bin/sh", "args": []string{"-c", fmt.Sprintf(script, lab.Binary)}}
	return job
}

func TestStatusTellsEachRunApart(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true})
	const idle = " web -- /bin/busybox sleep 3600"
	l.Submit(unsteered(l, "wrapped", "true; %s run"+idle+"; true"))
	awaitStatus(l, l.N2, "", 0, "wrapped g run n1 * in place active", "wrapped g run n2 * in place ready")

	l.Submit(unsteered(l, "hung", "exec %s run -lease=0 -promote '/bin/busybox sleep 3600' -demote true"+idle))
	l.Submit(unsteered(l, "crashing", "exec %s run web -- false"))
	awaitStatus(l, l.N2, "", 2,
		"hung g run n1 * stuck starting", "hung g run n2 * in place ready",
		"crashing g run n1 * stuck *", "crashing g run n2 * in place ready",
		"wrapped g run n1 * in place active", "wrapped g run n2 * in place ready")

	// A `run` says what it knows to the next plugin too.
	l.N1.End(lab.Plugin, syscall.SIGKILL)
	l.MoveVIP(l.N2)
	awaitStatus(l, l.N2, "", 2, "wrapped g run n1 * in place ready", "wrapped g run n2 * in place active", "hung g run n2 * stuck starting")
}

func TestAHostWhosePluginIsFrozenIsUnknown(t *testing.T) {
	s := startSteered(t, lab.Config{}, false)
	s.submitEverywhere()
	s.SettleOn(s.N1)
	s.N2.Signal(lab.Plugin, syscall.SIGSTOP)
	awaitStatus(s.Lab, s.N1, "", 2, "problem: node n2 is unknown, since its plugin has stopped answering its watcher*")
	s.N2.Signal(lab.Plugin, syscall.SIGCONT)
	awaitStatus(s.Lab, s.N1, "", 0, "web ready n2 *")
}
