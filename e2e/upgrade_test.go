//go:build e2e

package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/nomadvip/nomad-vip/e2e/database"
	"github.com/nomadvip/nomad-vip/e2e/lab"
	"github.com/nomadvip/nomad-vip/internal/hostreport"
)

// upgrade is a cluster that runs an earlier commit's package, with that commit's own files.
type upgrade struct {
	*lab.Lab
	// release is the commit's directory in the checkout. scripts/releases.sh makes it.
	release string
	// ports has the port of each job.
	ports map[string]int
	// advice has the codes that doctor gives for the commit's example jobs.
	advice string
}

// releaseFile returns the text of one of a commit's files.
func releaseFile(t *testing.T, commit, path string) string {
	return lab.File(t, "bin/releases/"+commit+"/"+path)
}

// installRelease starts a cluster that has a commit's deb, policy and watcher. The new packages are at hand.
func installRelease(t *testing.T, commit string, config lab.Config) *lab.Lab {
	release := lab.Repo + "/bin/releases/" + commit
	config.Binary, config.NoWatcher = release+"/bin/linux_"+runtime.GOARCH+"/nomad-vip", true
	l := start(t, config)
	l.N1.Sh("cp -R " + release + "/dist /tmp/released")
	for _, h := range l.Clients {
		downloadPackages(h)
	}
	l.N1.Sh("cd /tmp/released\n" + operationsSteps(l, "From the deb"))
	l.ApplyPolicy("nomad-vip", releaseFile(t, commit, "jobs/watcher.policy.hcl"))
	l.Submit(l.Parse(releaseFile(t, commit, "jobs/watcher.nomad.hcl")))
	return l
}

// pluginProcesses returns the manual's pattern. The lab ends what matches it by id.
func pluginProcesses(l *lab.Lab) lab.Program {
	return lab.Program(regexp.MustCompile(`'(.*)'`).FindStringSubmatch(operationsSteps(l, "On each host"))[1])
}

// startRelease starts the watcher, two followers, a gated job and a guarded one.
func startRelease(t *testing.T, commit, keepalived, client string) *upgrade {
	u := &upgrade{
		Lab:     installRelease(t, commit, lab.Config{Keepalived: keepalived, Client: client}),
		release: "bin/releases/" + commit,
		ports:   map[string]int{"web": webPort, "web-device": devicePort, "gated": 8088, "writer": writerPort},
	}
	for _, name := range []string{"follow", "follow-device", "single-writer"} {
		u.Submit(u.Parse(u.example(name)))
	}
	// The two HAProxy examples have one name and one port.
	gated := edit(u.Lab, u.example("standby"), `"ingress"`, `"gated"`)
	u.Submit(u.Parse(edit(u.Lab, gated, "static = 80", fmt.Sprint("static = ", u.ports["gated"]))))
	return u
}

// example returns one of the commit's jobs. With a tiny share of the CPU, a busy machine would keep its clients waiting for seconds.
func (u *upgrade) example(name string) string {
	return regexp.MustCompile(`cpu += \d+`).ReplaceAllString(u.File(u.release+"/examples/jobs/"+name+".nomad.hcl"), "cpu = 500")
}

// awaitSettled waits until every job serves on the holder and waits on the backup, and the servers know it.
func (u *upgrade) awaitSettled(holder, backup *lab.Host) {
	u.AwaitKey("web", holder)
	for job, port := range u.ports {
		u.AwaitServing(port, holder)
		if strings.HasPrefix(job, "web") {
			u.AwaitRunning(job, holder)
		} else {
			u.AwaitRunning(job, u.Clients...)
		}
	}
	for job, task := range map[string]string{"gated": "haproxy", "writer": "writer"} {
		holder.AwaitTask(job, task, "running")
		backup.AwaitTask(job, "gate", "running")
	}
	u.AwaitRunning("nomad-vip", u.Clients...)
}

// workloads describes the agents' and the jobs' processes, and every task that the jobs have had.
func (u *upgrade) workloads() string {
	const programs lab.Program = `^(nomad agent|/usr/sbin/haproxy|/bin/busybox httpd|\S*nomad-vip run) `
	tasks := map[string]string{}
	for job := range u.ports {
		allocations, err := u.Allocations(job)
		u.Must(err)
		for _, a := range allocations {
			for name, task := range a.TaskStates {
				tasks[job+"/"+a.ID[:8]+"/"+name] = fmt.Sprint(a.DesiredStatus, ",", task.State, ",", task.Restarts)
			}
		}
	}
	return fmt.Sprint(u.N1.MainPIDs(programs), u.N2.MainPIDs(programs), tasks)
}

// startClients calls every job ten times a second, and HAProxy always on one connection.
// The function that it returns ends that, and gives the first call that holder did not answer.
func (u *upgrade) startClients(t *testing.T, holder *lab.Host) func() error {
	ctx, cancel := context.WithCancel(t.Context())
	var clients errgroup.Group
	for job, port := range u.ports {
		call := func() string { return u.Probe(port, 10*time.Second) }
		if job == "gated" || job == "ingress" {
			conn, err := u.Switch.Dial(ctx, "tcp", fmt.Sprint(lab.VIP, ":", port))
			u.Must(err)
			t.Cleanup(func() { _ = conn.Close() })
			answers := bufio.NewReader(conn)
			call = func() string {
				_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
				_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: web\r\n\r\n") // a failure shows in the read
				response, err := http.ReadResponse(answers, nil)
				if err != nil {
					return err.Error()
				}
				defer response.Body.Close()
				body, _ := io.ReadAll(response.Body) // a failure shows as a wrong answer
				return string(body)
			}
		}
		clients.Go(func() error {
			for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
				if began, answer := time.Now(), call(); answer != holder.Name {
					return fmt.Errorf("a call to %s at %s gave %q after %s", job, began.UTC().Format(time.TimeOnly), answer, time.Since(began))
				}
			}
			return nil
		})
	}
	return func() error { cancel(); return clients.Wait() }
}

// followTheManual upgrades n1 by the deb and n2 by the zip, and fails if a job or a client could tell.
func (u *upgrade) followTheManual(t *testing.T, holder, backup *lab.Host) {
	u.awaitSettled(holder, backup)
	awaitDeployed(u.Lab, "nomad-vip")
	var addressChanges atomic.Int32
	u.OnAddress(func(e lab.AddressEvent) {
		if e.IP == lab.VIP {
			addressChanges.Add(1)
		}
	})
	before, old, history, stopClients := u.workloads(), installedVersion(u.N1), u.KeyHistory("web"), u.startClients(t, holder)
	key, _, err := u.Consul.KV().Get("nomad-vip/web/holder", nil)
	u.Must(err)

	plugins := pluginProcesses(u.Lab)
	for i, h := range u.Clients {
		h.Sh("echo 1 >" + packageTrackFile + "\ncd /tmp/clone/dist\n" + operationsSteps(u.Lab, []string{"From the deb", "From the zip"}[i]))
		u.Must(lab.Equal(h.Sh("cat "+packageTrackFile), "1\n"))
		u.Must(lab.Equal(len(h.PIDs(plugins)), 2))
		h.End(plugins, syscall.SIGTERM)
		h.AwaitNode("with the new plugins", func(n *nomad.Node) error {
			return errors.Join(lab.Equal(n.Attributes["driver.vip.version"], installedVersion(h)), lab.Equal(n.Drivers["vip"].Healthy, true), lab.Equal(len(h.PIDs(plugins)), 2))
		})
		if h == u.N1 {
			u.Note(awaitStatus(u.Lab, h, "", 2, "*node n2 is unknown*"))
			u.awaitProblems("host_unknown")
		}
	}
	version := installedVersion(u.N1)
	u.Must(lab.Equal(version != old, true))
	u.awaitProblems("") // the old watchers work with the new plugins
	// The manual says why a restart in place will not do.
	u.Must(lab.Equal(u.N1.Sh("/opt/nomad/data/alloc/*/watch"+lab.Binary+" version"), "nomad-vip "+old+"\n"))
	for _, section := range []string{"Updating the watcher's job", "Replacing the watchers"} {
		u.Note(section)
		u.N1.Sh("cd " + packageShare + "\n" + operationsSteps(u.Lab, section))
	}
	for _, h := range u.Clients {
		awaitMetric(u.Lab, h, 1, "nomad_vip_build_info", fmt.Sprintf("version=%q", version))
		h.AwaitTask("nomad-vip", "vip", "running") // a share task, whichever plugin the agent started with
	}
	u.Await("the old watcher's session, which had the key, to end", func() error {
		session, _, err := u.Consul.Session().Info(key.Session, nil)
		return errors.Join(err, lab.Equal(session, nil))
	})
	u.Must(errors.Join(stopClients(), lab.Equal(addressChanges.Load(), 0), lab.Equal(u.workloads(), before)))
	// An old watcher hands nothing over, so the changelog promises its key for only 10 s.
	keys, gap := history(), u.firstWatcherGap(holder)
	u.Note(fmt.Sprintf("%s had no watcher for %s, and the key was %q", holder, gap, keys))
	if gap > 10*time.Second {
		keys = strings.Replace(keys, holder.Name+" - ", "", 1)
	}
	u.Must(lab.Equal(keys, holder.Name))
	u.awaitNoProblem()
}

// firstWatcherGap returns the time from the end of a host's first watcher to the start of its second.
func (u *upgrade) firstWatcherGap(h *lab.Host) time.Duration {
	all, err := u.Allocations("nomad-vip")
	u.Must(err)
	var watchers []*nomad.TaskState
	for _, a := range all {
		if task := a.TaskStates["watch"]; a.NodeName == h.Name && task != nil && !task.StartedAt.IsZero() {
			watchers = append(watchers, task)
		}
	}
	slices.SortFunc(watchers, func(a, b *nomad.TaskState) int { return a.StartedAt.Compare(b.StartedAt) })
	u.Must(lab.Equal(len(watchers) > 1 && !watchers[0].FinishedAt.IsZero(), true))
	return watchers[1].StartedAt.Sub(watchers[0].FinishedAt)
}

// awaitProblems waits until `status` on n1 has exactly these problem codes.
func (u *upgrade) awaitProblems(codes string) {
	u.Await(fmt.Sprintf("status to have the problems %q", codes), func() error {
		var status struct {
			Codes []string `json:"problem_codes"`
		}
		text := u.N1.Try("nomad-vip status -json").Stdout
		if err := errors.Join(json.Unmarshal([]byte(text), &status), lab.Equal(strings.Join(status.Codes, " "), codes)); err != nil {
			return fmt.Errorf("%w in %s", err, text)
		}
		return nil
	})
}

func (u *upgrade) awaitNoProblem() {
	u.Await("status and doctor to find no problem", func() error {
		if status := u.N1.Try("nomad-vip status"); status.Code != 0 {
			return errors.New(status.Stdout + status.Stderr)
		}
		return errors.Join(lab.Equal(u.N1.Try("nomad-vip doctor").Code, 0), lab.Equal(codesBesides(u.Lab, u.N1), u.advice))
	})
}

// The agents have this commit's schemas, which lack keys of both the plugin's and the tasks' config.
func TestPackageUpgradeFromDff229b(t *testing.T) {
	const commit = "dff229b"
	u := startRelease(t, commit, releaseFile(t, commit, "examples/keepalived/keepalived.conf"), releaseFile(t, commit, "examples/nomad/client-device.hcl"))
	u.advice = "drain_stalls drain_stalls" // the changelog has the fix
	u.followTheManual(t, u.N1, u.N2)

	u.MoveVIP(u.N2)
	u.awaitSettled(u.N2, u.N1)
	u.MustCount("gated", 2)
	u.awaitNoProblem()
}

func TestPackageUpgradeFrom53507d4(t *testing.T) {
	const commit = "53507d4"
	// With preemption, n1 would take the VIP back if the move were forgotten.
	keepalived := strings.Replace(releaseFile(t, commit, "examples/keepalived/steering.conf"), "nopreempt", "", 1)
	u := startRelease(t, commit, keepalived, releaseFile(t, commit, "examples/nomad/client-steering.hcl")+`plugin "nomad-vip-device" {}`)
	u.Submit(u.Parse(u.example("run")))
	u.ports["ingress"], u.advice = ingressPort, "needs_servers slow_failover slow_failover" // the changelog has the fixes
	u.Await("the move to n2", func() error {
		move := u.N1.Try("nomad-vip move web n2")
		return errors.Join(lab.Equal(move.Code, 0), lab.Equal(u.N1.TrackValue("web")+" "+u.N2.TrackValue("web"), "1 2"))
	})
	u.followTheManual(t, u.N2, u.N1)
	u.Must(lab.Equal(u.N1.TrackValue("web")+" "+u.N2.TrackValue("web"), "1 2"))

	awaitStatus(u.Lab, u.N1, "", 0, "*ingress *n2 *active*", "*ingress *n1 *ready*")

	// The old run tells the new plugin of a crash. It restarts in place, since other jobs follow the VIP.
	u.N2.End(`^/usr/sbin/haproxy -W `, syscall.SIGKILL)
	awaitReport(u.Lab, u.N2, func(web hostreport.VIP) error {
		return lab.Equal(slices.ContainsFunc(web.Fitness.Copies, func(c hostreport.Copy) bool { return c.Failures == 1 }), true)
	})
	u.awaitSettled(u.N2, u.N1)
	u.Await("the move to n1", func() error { return lab.Equal(u.N1.Try("nomad-vip move web n1").Code, 0) })
	u.awaitSettled(u.N1, u.N2)
	u.MustCount("gated", 2)
	u.awaitNoProblem()
}

// hooksJob has a `run` with hooks and without -steer.
const hooksJob = `job "hooks" {
  type = "system"
  group "hooks" {
    task "vip" {
      driver = "vip"
      lifecycle {
        hook    = "prestart"
        sidecar = true
      }
      config { share = true }
    }
    task "main" {
      driver = "exec"
      config {
        command = "${NOMAD_ALLOC_DIR}/vip/nomad-vip"
        args    = ["run", "-promote", "/bin/busybox true", "-demote", "/bin/busybox true", "web", "--", "/bin/busybox", "sleep", "3600"]
      }
    }
  }
}`

// What the changelog says of an old `run` with hooks, and of the old policy.
func TestPackageUpgradeLeftHalfDone(t *testing.T) {
	const commit = "53507d4"
	l := installRelease(t, commit, lab.Config{Clients: 1})
	l.Submit(l.Parse(hooksJob))
	l.N1.AwaitTask("hooks", "main", "running")
	awaitDeployed(l, "hooks")
	awaitDeployed(l, "nomad-vip")

	l.N1.Sh("cd /tmp/clone/dist\n" + operationsSteps(l, "From the deb"))
	l.N1.End(pluginProcesses(l), syscall.SIGTERM)
	l.N1.AwaitNode("with a report", func(n *nomad.Node) error { return lab.Equal(n.Attributes[hostreport.Attribute] != "", true) })
	l.N1.Sh(operationsSteps(l, "Replacing the watchers"))
	l.Note(awaitStatus(l, l.N1, "", 2, "*hooks *n1 *stuck *unreported*"))
	l.Await("doctor to name the rule", func() error {
		return lab.Contains(l.N1.Try("nomad-vip doctor").Stdout, "nomad/jobs/nomad-vip/reports/*")
	})

	l.ApplyPolicy("nomad-vip", l.File("jobs/watcher.policy.hcl"))
	l.Await("the report in a variable", func() error {
		return lab.Contains(l.N1.Try("nomad var list nomad/jobs/nomad-vip/reports").Stdout, "nomad/jobs/nomad-vip/reports/")
	})
	l.Must(lab.Contains(l.N1.Try("nomad-vip doctor").Stdout, "broken: lease_setup", "hooks", "-lease=0"))
	l.Submit(l.Parse(edit(l, hooksJob, `"run", `, `"run", "-lease=0", `)))
	l.Note(awaitStatus(l, l.N1, "", 0, "*hooks *n1 *active*"))

	// A new `run` cannot report either without a share task.
	l.Submit(runIdler(l, "unshared", "", "", "-vip", "web="+lab.VIP, "-lease=0", "-promote", "/bin/busybox true", "-demote", "/bin/busybox true"))
	l.Note(awaitStatus(l, l.N1, "", 2, "*unshared *n1 *stuck *unreported*"))
}

// What the changelog says of the old Redis example's data.
func TestPackageUpgradeKeepsTheRedisExamplesData(t *testing.T) {
	t.Parallel()
	c := database.New(t, database.Redis, lab.Config{})
	old := edit(c.Lab, releaseFile(t, "53507d4", "examples/jobs/run-redis.nomad.hcl"), `"run", `, `"run", "-lease=0", `)
	old = edit(c.Lab, old, "toJSON", `printf "%q"`) // for the lab's password, which has a "<"
	c.Submit(c.Parse(old, c.Vars...))
	c.SettleOn(c.N1)
	c.StartWriters() // only now, since in that job each copy takes writes until its first -demote
	c.AwaitWrite()

	primary, stopped := c.Holder(), time.Now()
	steps := regexp.MustCompile("(?s)`(nomad-vip pause web)`.*?`(cp -r DIR.*?)`.*?`(nomad-vip resume web)`").FindStringSubmatch(c.File("CHANGELOG.md"))
	pause, copyData, resume := steps[1], steps[2], steps[3]
	c.N1.Sh(pause + " && nomad job stop -detach redis")
	c.AwaitRunning("redis")
	allocations, err := c.Allocations("redis")
	c.Must(errors.Join(err, lab.Equal(len(allocations), 2)))
	for _, h := range c.Clients {
		i := slices.IndexFunc(allocations, func(a *nomad.AllocationListStub) bool { return a.NodeName == h.Name })
		h.Sh(strings.Replace(copyData, "DIR", "/opt/nomad/data/alloc/"+allocations[i].ID, 1))
	}
	c.Submit(c.Job())
	c.AwaitWrite()
	c.N1.Sh(resume)
	c.Must(lab.Equal(c.AwaitSettled(), primary))
	c.Must(lab.Equal(c.FirstAck("", time.Time{}).Before(stopped), true))
	c.MustHaveAll()
}
