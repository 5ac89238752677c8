package nomad

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/internal/lease"
	"github.com/nomadvip/nomad-vip/internal/remote"
)

const leaseItem = "lease"

// Lease is the variable that has a job's lease.
type Lease struct {
	client          *Client
	rule, path, job string
	namespace       string
}

// Lease returns the variable at a path.
func (c *Client) Lease(namespace, path string) *Lease {
	return &Lease{client: c, rule: ruleVariables(namespace, path, `"read", "write"`), path: variablePath(namespace, path), namespace: namespace}
}

// OwnLease is Lease for the task that this process is, through the Task API and as the task's identity.
func OwnLease(namespace, path string) (*Lease, error) {
	secrets := os.Getenv("NOMAD_SECRETS_DIR")
	c := &Client{address: "unix://" + filepath.Join(secrets, "api.sock"), token: func() string {
		text, _ := os.ReadFile(filepath.Join(secrets, "nomad_token")) // the identity may be in the environment instead
		return cmp.Or(string(text), os.Getenv("NOMAD_TOKEN"))
	}}
	if c.conn.Open = c.open; c.token() == "" {
		return nil, errors.New("a lease needs the task's identity: add identity { file = true } to the task")
	}
	l := c.Lease(namespace, path)
	l.job = os.Getenv("NOMAD_JOB_ID")
	return l, nil
}

// CheckAccess tries a read and a write, and changes nothing. lasting means that an operator must mend the error.
func (l *Lease) CheckAccess(ctx context.Context) (lasting bool, err error) {
	// No variable has this index, so the write fails and a read follows.
	if _, err = l.Write(ctx, lease.Stored{Index: 1, Text: "-"}); remote.IsDenied(err) {
		return true, fmt.Errorf("put %s in a file, and run: nomad acl policy apply -namespace %q -job %q NAME FILE", l.rule, l.namespace, l.job)
	}
	return errors.As(err, new(noSocket)), err
}

// Read waits for a change after an index, unless that is 0. It also returns the index for the next call.
func (l *Lease) Read(ctx context.Context, after uint64) (lease.Stored, uint64, error) {
	var block remote.Block
	if after > 0 {
		block = remote.Block{Index: after, Wait: lease.WatchWait}
	}
	v, index, err := l.client.variable(ctx, l.rule, l.path, block)
	return lease.Stored{Index: v.ModifyIndex, Text: v.Items[leaseItem]}, index, err
}

// Write stores the text if the variable still has the index. Either way it returns the variable.
func (l *Lease) Write(ctx context.Context, next lease.Stored) (lease.Stored, error) {
	var v api.Variable
	err := l.client.call(ctx, l.rule, remote.Timeout, func(ctx context.Context, client *api.Client) error {
		body := api.Variable{Items: api.VariableItems{leaseItem: next.Text}}
		_, err := client.Raw().Write(ifUnchanged(l.path, api.Variable{ModifyIndex: next.Index}), body, &v, (&api.WriteOptions{}).WithContext(ctx))
		return err
	})
	if hasStatus(err, http.StatusConflict) {
		present, _, err := l.Read(ctx, 0)
		return present, err
	}
	return lease.Stored{Index: v.ModifyIndex, Text: v.Items[leaseItem]}, err
}

// ForceLease lets an allocation take a lease though it is not in step. With no allocation it takes that back.
// It returns the lease's duration, which starts again unless the lease was free.
func (c *Client) ForceLease(ctx context.Context, namespace, path, allocation string) (duration time.Duration, err error) {
	l := c.Lease(namespace, path)
	stored, _, err := l.Read(ctx, 0)
	for try := 0; err == nil; try++ {
		record, damaged := lease.Decode[lease.Record](stored.Text)
		switch {
		case damaged != nil:
			return 0, fmt.Errorf("the lease in %s cannot be read: %w", path, damaged)
		case record.Forced == allocation:
			return record.Duration, nil
		case try == writeTries:
			return 0, fmt.Errorf("the lease in %s keeps changing", path)
		}
		record.Forced = allocation
		stored, err = l.Write(ctx, lease.Stored{Index: stored.Index, Text: lease.Encode(record)})
	}
	return 0, err
}
