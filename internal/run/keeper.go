package run

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/nomadvip/nomad-vip/internal/atomicfile"
	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/lease"
)

const (
	// readRetry is the pause after a failed read of the lease.
	readRetry = 250 * time.Millisecond
	// refusalLimit is how long Nomad may refuse a task that has just started. A server may not know of it yet.
	refusalLimit = 3 * time.Second
)

// Store is the Nomad variable that has the lease.
type Store interface {
	// CheckAccess tries a read and a write, and changes nothing. lasting means that an operator must mend the error.
	CheckAccess(context.Context) (lasting bool, err error)
	// Read waits up to lease.WatchWait for a change after an index, unless that is 0. It also returns the index for the next call.
	Read(ctx context.Context, after uint64) (lease.Stored, uint64, error)
	// Write stores the text if the variable still has the index. Either way it returns the variable.
	Write(context.Context, lease.Stored) (lease.Stored, error)
}

// keeper does the lease's I/O, so that the supervisor never waits for Nomad or a disk.
type keeper struct {
	store Store
	// notePath is empty unless the lease guards data.
	path, notePath string
	first          lease.State
	notes          latest.Value[lease.Note]
	events         chan<- event
}

// newKeeper finds every mistake that it can without Nomad.
func newKeeper(config *Config) (k *keeper, err error) {
	k = &keeper{events: config.events, first: lease.State{Config: lease.Config{
		Duration: config.Lease, Process: rand.Text(), Allocation: os.Getenv("NOMAD_ALLOC_ID"), GuardsData: config.GuardsData(),
	}}}
	if k.first.Allocation == "" {
		return nil, errors.New("a lease is kept in Nomad, and this is no Nomad task: run it as one, or give -lease=0")
	}
	if k.path, err = lease.Path(os.Getenv("NOMAD_JOB_ID"), config.Name, os.Getenv("NOMAD_TASK_NAME")); err != nil {
		return nil, err
	}
	if k.store, err = config.OpenLease(os.Getenv("NOMAD_NAMESPACE"), k.path); err != nil || !k.first.GuardsData {
		return k, err
	}
	dir := cmp.Or(config.StateDir, filepath.Join(os.Getenv("NOMAD_ALLOC_DIR"), "data"))
	k.notePath = filepath.Join(dir, "nomad-vip."+filepath.Base(k.path)+".state")
	if err := k.loadNote(); err != nil {
		return nil, fmt.Errorf("-state-dir %.200q cannot be used: %w", dir, err)
	}
	return k, nil
}

// loadNote also writes the note, to see that it can.
func (k *keeper) loadNote() error {
	text, err := os.ReadFile(k.notePath)
	if err == nil {
		k.first.Note, err = lease.Decode[lease.Note](string(text))
	}
	switch {
	case errors.Is(err, lease.ErrDamaged):
		k.events <- say(k.notePath + " is damaged, so this copy is not in step until -ready has passed")
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	}
	k.first.Note.Copy = cmp.Or(k.first.Note.Copy, rand.Text())
	return k.save(k.first.Note)
}

func (k *keeper) save(note lease.Note) error {
	return atomicfile.WriteDurably(k.notePath, []byte(lease.Encode(note)+"\n"))
}

// start returns a function that ends the work, once the last note is on the disk.
func (k *keeper) start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	saved := make(chan struct{})
	go k.watch(ctx)
	go func() {
		defer close(saved)
		k.saveNotes(ctx)
	}()
	return func() {
		cancel()
		select {
		case <-saved:
		case <-time.After(returnLimit):
		}
	}
}

func (k *keeper) saveNotes(ctx context.Context) {
	var last *lease.Note
	var failed error
	for ended := false; ; {
		note, changed := k.notes.Get()
		if note != last {
			err := k.save(*note)
			if err != nil && failed == nil {
				k.tell(ctx, say(fmt.Sprintf("after a restart this copy will not count as in step: %v", err)))
			}
			last, failed = note, err
		}
		if ended {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			ended = true
		}
	}
}

func (k *keeper) tell(ctx context.Context, e event) {
	select {
	case k.events <- e:
	case <-ctx.Done():
	}
}

// awaitAccess returns an error if this task can never have the lease.
func (k *keeper) awaitAccess(ctx context.Context) error {
	for since, told := now(), false; ; {
		lasting, err := k.store.CheckAccess(ctx)
		if !lasting && err != nil {
			if since = now(); !told {
				k.tell(ctx, say(fmt.Sprintf("COMMAND starts once the lease can be read: %v", err)))
			}
			told = true
		}
		if err == nil || now().Sub(since) >= refusalLimit || ctx.Err() != nil {
			return err
		}
		time.Sleep(readRetry)
	}
}

func (k *keeper) watch(ctx context.Context) {
	if err := k.awaitAccess(ctx); err != nil {
		k.tell(ctx, gaveUp{fmt.Errorf("cannot have the lease: %w", err)})
		return
	}
	var after uint64
	for failed := false; ctx.Err() == nil; {
		askedAt := now()
		stored, index, err := k.store.Read(ctx, after)
		if err == nil {
			after = max(index, 1)
			k.tell(ctx, leaseRead{stored, askedAt})
		} else {
			if after = 0; !failed {
				if lasting, fix := k.store.CheckAccess(ctx); lasting {
					err = fix
				}
				k.tell(ctx, say(fmt.Sprintf("cannot read the lease, and will try again: %v", err)))
			}
			time.Sleep(readRetry)
		}
		failed = err != nil
	}
}

func (k *keeper) write(next lease.Stored) {
	askedAt := now()
	if stored, err := k.store.Write(context.Background(), next); err == nil {
		k.events <- leaseRead{stored, askedAt}
	} else {
		k.events <- leaseWriteFailed{}
	}
}
