package lab

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/attribute"
)

// RecommendedConf returns the keepalived.conf that the manual recommends.
func RecommendedConf(t T) string { return File(t, "examples/keepalived/steering.conf") }

// UnhurriedConf is RecommendedConf with the interval for hosts that can stall, as those of labs that share two cores do.
func UnhurriedConf(t T) string {
	return strings.Replace(RecommendedConf(t), "advert_int 0.1", "advert_int 0.9", 1)
}

// SteeringClient returns the recommended client config, with steering turned on.
func SteeringClient(t T) string {
	return strings.Replace(File(t, "examples/nomad/client.hcl"), "# track_dir", "track_dir", 1)
}

// Steered is a lab with steering and no Consul.
type Steered struct {
	*Lab
	// Arrivals counts those of the VIP on any host.
	Arrivals atomic.Int32
}

// StartSteered is Start for such a lab.
func StartSteered(t T, config Config) *Steered {
	t.Helper()
	config.Steering, config.NoConsul = true, true
	s := &Steered{Lab: Start(t, config)}
	s.OnAddress(func(e AddressEvent) {
		if e.Added && e.IP == VIP {
			s.Arrivals.Add(1)
		}
	})
	return s
}

// MustMove runs `nomad-vip move`, which must exit with the code and say the words.
func (s *Steered) MustMove(arguments string, code int, words ...string) {
	s.t.Helper()
	r := s.N1.Try("nomad-vip move " + arguments)
	s.Must(cmp.Or(Contains(r.Stdout+r.Stderr, words...), Equal(r.Code, code)))
}

// SteeredInstance is Instance with the lines that steering needs.
func SteeredInstance(name string, routerID int, address string, preempt bool) string {
	text := strings.NewReplacer(
		"@n1 priority 150", "@n1 priority 102\n    @n3 priority 98", "@n2 priority 125", "@n2 priority 100\n    version 3",
		name+"_maintenance weight 0", name+"_maintenance weight 0\n        "+name,
	).Replace(Instance(name, routerID, address))
	if preempt {
		text = strings.Replace(text, "nopreempt", "", 1)
	}
	return fmt.Sprintf("track_file %s {\n    file %s/%[1]s\n    weight 150\n}", name, TrackDir) + text
}

// TrackValue returns what the host's plugin tells keepalived about a VIP, or "" if nothing.
func (h *Host) TrackValue(name string) string {
	text, _ := os.ReadFile(h.Path(TrackDir + "/" + name))
	return strings.TrimSpace(string(text))
}

// AwaitTrackValue waits until TrackValue is want.
func (h *Host) AwaitTrackValue(name, want string) {
	h.lab.t.Helper()
	h.lab.Await(fmt.Sprintf("%s's track file on %s to hold %s", name, h.Name, want), func() error { return Equal(h.TrackValue(name), want) })
}

// AwaitSteering waits until the servers see the host in a state of steering, with a watcher that advises.
func (h *Host) AwaitSteering(name string, want vip.SteeringState) {
	h.lab.t.Helper()
	h.AwaitNode(fmt.Sprintf("%s for %s", want, name), func(n *nomad.Node) error {
		standing, _ := attribute.Standing(n.Attributes, name)
		return cmp.Or(Equal(standing.Steering, want), Equal(standing.Keepalived.CanTakeOver(), true), Equal(n.Attributes[attribute.Advised], "true"),
			Equal(n.Attributes[attribute.Key(name, attribute.FieldHeld)], fmt.Sprint(h.Has(n.Attributes[attribute.Key(name, "address")]))))
	})
}

// SettleOn waits until every client is fit, and then puts the VIP on holder. A scenario that
// counts on a holder needs this after it first runs a job that steers, because the VIP goes
// to whichever host has its copy ready first.
func (l *Lab) SettleOn(holder *Host) {
	l.t.Helper()
	for _, h := range l.Clients {
		h.AwaitTrackValue("web", "1")
	}
	if !holder.Has(VIP) {
		l.MoveVIP(holder)
	}
	for _, h := range l.Clients {
		h.AwaitSteering("web", vip.SteeringFit)
	}
}

// Holder waits until exactly one host has the VIP, and returns it.
func (l *Lab) Holder() *Host {
	l.t.Helper()
	var holders []*Host
	l.Await("one holder", func() error {
		holders = slices.DeleteFunc(slices.Clone(l.Clients), func(h *Host) bool { return !h.On() || !h.Has(VIP) })
		return Equal(len(holders), 1)
	})
	return holders[0]
}

// Deploy submits a job that has changed, and returns the number of its new version.
func (l *Lab) Deploy(job *nomad.Job) uint64 {
	l.t.Helper()
	l.Submit(job)
	stored, _, err := l.Nomad.Jobs().Info(*job.ID, nil)
	l.Must(err)
	return *stored.Version
}

// AwaitDeployment waits until the deployment of a job's version has ended, and returns its status.
func (l *Lab) AwaitDeployment(job string, version uint64) (status string) {
	l.t.Helper()
	l.Await(fmt.Sprintf("the deployment of version %d of %s to end", version, job), func() error {
		deployments, _, err := l.Nomad.Jobs().Deployments(job, false, nil)
		status = "missing"
		if i := slices.IndexFunc(deployments, func(d *nomad.Deployment) bool { return d.JobVersion == version }); i >= 0 {
			status = deployments[i].Status
		}
		return cmp.Or(err, Contains("successful failed cancelled", status))
	})
	return status
}

// What SteeredJob runs.
const (
	SteeredPort            = 8087
	SteeredProgram Program = `^/bin/busybox httpd -f -p 8087`
	// Broken is a file. While a host has it, the program exits at once there.
	Broken = "/tmp/broken"
)

// SteeredJob returns a new version of the job "steered": a small web server under
// `run -steer` that answers with its node's name. group is more HCL for its group.
func (l *Lab) SteeredJob(group string) *nomad.Job {
	l.t.Helper()
	return l.Parse(fmt.Sprintf(`job "steered" {
  group "g" {
    %s
    constraint { distinct_hosts = true }
    update {
      health_check     = "task_states"
      min_healthy_time = "1s"
    }
    restart {
      attempts = 1000
      delay    = "1s"
    }
    task "vip" {
      driver = "vip"
      lifecycle {
        hook    = "prestart"
        sidecar = true
      }
      config { share = true }
      resources {
        cpu    = 10
        memory = 10
      }
    }
    task "t" {
      driver = "raw_exec"
      config {
        command = %q
        args    = ["run", "-steer", "web", "--", "/bin/sh", "-c", "test ! -e %s && exec /bin/busybox httpd -f -p %d -h local"]
      }
      env { VERSION = %d }
      template {
        destination = "local/index.html"
        data        = "{{ env \"node.unique.name\" }}"
      }
      kill_signal  = "SIGTERM"
      kill_timeout = "10s"
      # As in the shipped example. With a tiny share, a busy machine keeps the task waiting for seconds.
      resources {
        cpu    = 500
        memory = 64
      }
    }
  }
}`, group, Binary, Broken, SteeredPort, time.Now().UnixMilli()))
}
