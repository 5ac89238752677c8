package holderkey

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/nomadvip/nomad-vip/internal/remote"
)

// SessionTTL is the least that Consul allows. A session expires after twice this.
const SessionTTL = 10 * time.Second

// handoverTTL keeps a stopped watcher's holder keys for twice this long. That
// covers a successor that takes a minute to start.
const handoverTTL = 45 * time.Second

// MaxChanges is how many changes fit one transaction: each takes two
// operations, and old servers allow 64.
const MaxChanges = 32

var (
	// ErrSessionLost means that the session has ended, and its keys with it.
	ErrSessionLost = errors.New("the Consul session has ended")
	// ErrConflict means that nothing was written because a key had changed.
	ErrConflict = errors.New("a key changed since it was read")
)

// newSession returns a session that lasts as long as it is renewed. Nobody renews one for a handover.
// That has Consul's default check, so it also ends as soon as Consul finds the agent's host dead.
func (s *Store) newSession(ctx context.Context, node string, handover bool) (id string, err error) {
	create, name, ttl := (*api.Session).CreateNoChecks, "nomad-vip "+node, SessionTTL
	if handover {
		create, name, ttl = (*api.Session).Create, "nomad-vip handover "+node, handoverTTL
	}
	err = s.call(ctx, sessionRule, remote.Timeout, func(ctx context.Context, client *api.Client) error {
		id, _, err = create(client.Session(), &api.SessionEntry{
			Name:     name,
			TTL:      ttl.String(),
			Behavior: api.SessionBehaviorDelete,
			// Zero would mean 15 s in which nobody can take a dead holder's key.
			LockDelay: time.Millisecond,
		}, (&api.WriteOptions{}).WithContext(ctx))
		return err
	})
	return id, err
}

func (s *Store) endSession(ctx context.Context, session string) error {
	return s.call(ctx, sessionRule, remote.Timeout, func(ctx context.Context, client *api.Client) error {
		_, err := client.Session().Destroy(session, (&api.WriteOptions{}).WithContext(ctx))
		return err
	})
}

// Renew extends a session. It makes no Raft write.
func (s *Store) Renew(ctx context.Context, session string) error {
	return s.call(ctx, sessionRule, remote.Timeout, func(ctx context.Context, client *api.Client) error {
		// Session().Renew drops the text that tells a rejected token from a missing rule.
		_, err := client.Raw().Write("/v1/session/renew/"+session, nil, nil, (&api.WriteOptions{}).WithContext(ctx))
		if status := (api.StatusError{}); errors.As(err, &status) && status.Code == http.StatusNotFound {
			return ErrSessionLost
		}
		return err
	})
}

// Change is a decision on one key.
type Change struct {
	Key, Value string
	Reason     KeyReason
	// Index is the key's as it was read; 0 if it was absent.
	Index uint64
}

// operations deletes before it locks: a plain put would leave the key with its
// old session, whose expiry would delete the new value.
func (c Change) operations(session string) []*api.KVTxnOp {
	unchanged := &api.KVTxnOp{Verb: api.KVDeleteCAS, Key: c.Key, Index: c.Index}
	lock := &api.KVTxnOp{Verb: api.KVLock, Key: c.Key, Value: []byte(c.Value), Session: session}
	if c.Reason == KeyHandedOver {
		lock.Flags = flagHandedOver
	}
	switch {
	case c.Reason == KeyReleased:
		return []*api.KVTxnOp{unchanged}
	case c.Reason == KeyGained:
		return []*api.KVTxnOp{{Verb: api.KVDelete, Key: c.Key}, lock}
	case c.Index == 0:
		return []*api.KVTxnOp{{Verb: api.KVCheckNotExists, Key: c.Key}, lock}
	}
	return []*api.KVTxnOp{unchanged, lock}
}

// Apply makes up to MaxChanges changes, all or none.
func (s *Store) Apply(ctx context.Context, session string, changes []Change) error {
	var txn api.TxnOps
	for _, c := range changes {
		for _, op := range c.operations(session) {
			txn = append(txn, &api.TxnOp{KV: op})
		}
	}
	var conflict error
	err := s.call(ctx, s.keyRule(), remote.Timeout, func(ctx context.Context, client *api.Client) error {
		ok, response, _, err := client.Txn().Txn(txn, (&api.QueryOptions{}).WithContext(ctx))
		if err != nil || ok {
			return err
		}
		// A rollback, a refusal by ACL included, comes with a nil error.
		says := func(words string) bool {
			return slices.ContainsFunc(response.Errors, func(e *api.TxnError) bool { return strings.Contains(e.What, words) })
		}
		switch {
		case says("invalid session"):
			return ErrSessionLost
		case len(response.Errors) == 0, says("is stale"), says(" exists"), says("lock delay"), says("already held"):
			conflict = ErrConflict // no fault of the connection
			return nil
		}
		return fmt.Errorf("the transaction was rolled back: %s", response.Errors[0].What)
	})
	return errors.Join(err, conflict)
}
