// Package database runs the shipped Redis and PostgreSQL jobs in a lab, with clients
// that record each write that was acknowledged.
package database

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
	"github.com/nomadvip/nomad-vip/internal/inspect"
	"github.com/nomadvip/nomad-vip/internal/lease"
)

const password = `a "long" <secret>`

// Kind is one of the examples.
type Kind struct {
	// Name is its job's, its task's, its user's and its volume's.
	Name    string
	Port    int
	Program lab.Program
	chroot  func() string
	connect func(l *lab.Lab, ip string) (client, error)
}

// Cluster is a lab that runs a database.
type Cluster struct {
	*lab.Lab
	Kind
	// Vars are NAME=VALUE variables of the job.
	Vars []string
	ledger
}

// Start returns once the first primary takes writes and every other copy is in step.
func Start(t lab.T, kind Kind, config lab.Config, vars ...string) *Cluster {
	t.Helper()
	c := New(t, kind, config, vars...)
	c.StartWriters()
	c.Submit(c.Job())
	c.AwaitSettled()
	return c
}

// New returns a lab that is prepared for the job.
func New(t lab.T, kind Kind, config lab.Config, vars ...string) *Cluster {
	t.Helper()
	config.Steering, config.NoConsul = true, true
	config.Prepare = func(h *lab.Host) { prepare(t, h, kind) }
	c := &Cluster{Lab: lab.Start(t, config), Kind: kind}
	c.Patience *= 2
	c.Vars = append([]string{fmt.Sprint("candidates=", len(c.Clients)), "password=" + strings.ReplaceAll(password, `"`, `\"`)}, vars...)
	t.Cleanup(func() {
		if c.stopWriters(); t.Failed() {
			t.Log(c.logs())
		}
	})
	c.AllowLease(kind.Name)
	return c
}

// prepare does what the example's comments ask, and what installing Debian's package would.
func prepare(t lab.T, h *lab.Host, kind Kind) {
	volumes := lab.File(t, "examples/nomad/client-volumes.hcl")
	h.Write(lab.NomadDir+"/volumes.hcl", volumes)
	h.Write(lab.NomadDir+"/chroot.hcl", "client {\nchroot_env {\n"+kind.chroot()+"}\n}\n")
	for line := range strings.Lines(volumes) {
		if command, ok := strings.CutPrefix(line, "#   install "); ok {
			h.Sh("install " + command)
		}
	}
}

// Job returns a new version of the example.
func (c *Cluster) Job() *nomad.Job {
	job := c.Example("run-"+c.Name, c.Vars...)
	job.TaskGroups[0].Tasks[1].Env["VERSION"] = time.Now().String()
	return job
}

// Volume is where a host has its copy's data.
func (c *Cluster) Volume() string { return "/opt/" + c.Name }

// LeasePath is the Nomad variable that has the lease.
func (c *Cluster) LeasePath() string { return "nomad-vip/leases/" + c.Name + "/web/" + c.Name }

// Record waits for the lease's record.
func (c *Cluster) Record() (r lease.Record) {
	c.Await("the lease's record", func() error {
		v, _, err := c.Nomad.Variables().Read(c.LeasePath(), nil)
		if err == nil {
			r, err = lease.Decode[lease.Record](v.Items["lease"])
		}
		return err
	})
	return r
}

// Status returns what `status` says on a host.
func (c *Cluster) Status(h *lab.Host) (s inspect.Status, err error) {
	result := h.Try("nomad-vip status -json -consul-address=")
	if err := json.Unmarshal([]byte(result.Stdout), &s); err != nil {
		return s, fmt.Errorf("%w: %s", err, result.Stderr)
	}
	return s, nil
}

// AwaitLease waits until check accepts the lease as `status` shows it.
func (c *Cluster) AwaitLease(what string, check func(inspect.Lease, inspect.Status) error) {
	c.Await(what, func() error {
		time.Sleep(200 * time.Millisecond) // each try is a process, and a dozen requests
		s, err := c.Status(c.Clients[slices.IndexFunc(c.Clients, (*lab.Host).On)])
		if err != nil || len(s.Leases) != 1 {
			return cmp.Or(err, fmt.Errorf("the leases are %v", s.Leases))
		}
		if err := check(s.Leases[0], s); err != nil {
			return fmt.Errorf("%w, with %+v, %+v and %q", err, s.Leases[0], s.Jobs, s.Problems)
		}
		return nil
	})
}

// AwaitSettled waits until the VIP takes writes, every other copy is in step and a failover is ready. It returns the primary.
func (c *Cluster) AwaitSettled() (primary *lab.Host) {
	c.AwaitLease("every copy to be in step", func(l inspect.Lease, s inspect.Status) error {
		primary = c.Clients[max(slices.IndexFunc(c.Clients, func(h *lab.Host) bool { return h.Name == l.Holder }), 0)]
		settled := !slices.ContainsFunc(s.Jobs, func(p inspect.Placement) bool { return p.Reason != "active" && p.Reason != "ready" })
		return cmp.Or(lab.Equal(l.Holder, primary.Name), lab.Equal(len(l.InStep), len(c.Clients)-1), lab.Equal(settled && s.OK, true),
			lab.Equal(primary.Has(lab.VIP), true), lab.Equal(s.VIPs[0].Failover.State, inspect.Prepared), c.Placed(c.Name, c.Clients...))
	})
	c.AwaitWrite()
	return primary
}

// Other returns the next client after h.
func (c *Cluster) Other(h *lab.Host) *lab.Host {
	return c.Clients[(slices.Index(c.Clients, h)+1)%len(c.Clients)]
}

func (c *Cluster) logs() (text string) {
	for _, h := range c.Clients {
		paths, _ := filepath.Glob(h.Path("/opt/nomad/data/alloc/*/alloc/logs/" + c.Name + ".std*"))
		for _, path := range paths {
			path = strings.TrimPrefix(path, h.Path(""))
			text += fmt.Sprintf("\n--- %s on %s:\n%s", path, h.Name, h.Try("grep -v 'read-only\\|STATEMENT\\|^HINT' "+path+" | cut -c1-200 | tail -n 40").Stdout)
		}
	}
	return text
}
