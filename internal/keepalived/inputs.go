package keepalived

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"time"
)

const (
	// A file's timestamps advance in ticks, of at most 10 ms on most file
	// systems and of whole seconds on a few. Two writes in one tick look alike.
	fineTick   = 20 * time.Millisecond
	coarseTick = 2*time.Second + fineTick
	maxPause   = 100 * time.Millisecond
)

var (
	errTooManyLookups = fmt.Errorf("more than the limit of %d paths and directory entries", maxLookups)
	errTorn           = errors.New("it changed while it was being read")
)

// Inputs is what a Read saw of the file system. It never changes, so it is
// safe for concurrent use. The zero value has seen nothing.
type Inputs struct {
	files     fileSystem
	stamps    map[string]stamp
	listings  map[search]listing
	host      string // set if the id came from the host name
	unsettled bool   // the stamps cannot vouch for what was read
}

// Changed reports whether a new Read could give another result. It only
// stats files and lists directories. When in doubt, it says yes.
func (in Inputs) Changed() bool {
	if in.unsettled {
		return true
	}
	if in.host != "" {
		if host, err := os.Hostname(); err != nil || host != in.host {
			return true
		}
	}
	for path, was := range in.stamps {
		if stampOf(in.files.stat(path)) != was {
			return true
		}
	}
	for s, was := range in.listings {
		now := s.run(in.files)
		if errnoOf(now.err) != errnoOf(was.err) || !slices.Equal(now.names, was.names) {
			return true
		}
	}
	return false
}

// stamp is the state of a path, after symbolic links.
type stamp struct {
	errno             syscall.Errno
	mode              fs.FileMode
	device, inode     uint64
	size              int64
	modified, changed int64 // in nanoseconds
}

func stampOf(info fs.FileInfo, err error) stamp {
	if err != nil {
		return stamp{errno: errnoOf(err)}
	}
	s := stamp{mode: info.Mode()}
	if sys, ok := info.Sys().(*syscall.Stat_t); ok && s.mode.IsRegular() {
		s.device, s.inode, s.size = sys.Dev, sys.Ino, sys.Size
		s.modified, s.changed = sys.Mtim.Nano(), sys.Ctim.Nano()
	}
	return s
}

// restOfTick is for how long after now a write could leave the stamp as it is.
func (s stamp) restOfTick(now time.Time) time.Duration {
	tick := fineTick
	if s.changed%int64(time.Second) == 0 {
		tick = coarseTick
	}
	age := now.Sub(time.Unix(0, s.changed))
	if age.Abs() >= tick {
		return 0
	}
	return tick - age
}

func errnoOf(err error) syscall.Errno {
	var errno syscall.Errno
	if err != nil && !errors.As(err, &errno) {
		return syscall.EINVAL
	}
	return errno
}

// recorder reaches the file system for a Read and notes what it sees. It notes
// a file before reading it, so a write that races the Read shows as a change.
type recorder struct {
	inputs  Inputs
	lookups int
	paused  time.Duration
}

func newRecorder(files fileSystem) *recorder {
	return &recorder{inputs: Inputs{files: files, stamps: map[string]stamp{}, listings: map[search]listing{}}}
}

func (r *recorder) stat(path string) (fs.FileInfo, error) {
	if r.lookups += lookupCost(path); r.lookups > maxLookups {
		return nil, errTooManyLookups
	}
	info, err := r.inputs.files.stat(path)
	r.note(path, stampOf(info, err))
	return info, err
}

// lookupCost counts a very long path or pattern as several.
func lookupCost(text string) int { return 1 + len(text)/256 }

func (r *recorder) note(path string, now stamp) {
	if was, seen := r.inputs.stamps[path]; seen && was != now {
		r.inputs.unsettled = true
	}
	r.inputs.stamps[path] = now
}

func (r *recorder) list(s search) ([]string, error) {
	found, seen := r.inputs.listings[s]
	if !seen {
		found = s.run(r.inputs.files)
		r.inputs.listings[s] = found
	}
	if r.lookups += lookupCost(s.dir) + found.entries*lookupCost(s.pattern); r.lookups > maxLookups {
		return nil, errTooManyLookups
	}
	return found.names, found.err
}

// contents returns the text of the regular file that stat described as info.
func (r *recorder) contents(path string, info fs.FileInfo) (string, error) {
	r.outwait(stampOf(info, nil))
	text, err := r.load(path, info.Size())
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		r.inputs.unsettled = true // such a fault can pass without a trace
	}
	return text, err
}

// outwait lets the tick of the file's last write pass, so that any write after
// it gets a new stamp.
func (r *recorder) outwait(s stamp) {
	pause := s.restOfTick(time.Now())
	if r.paused+pause > maxPause {
		r.inputs.unsettled = true
		return
	}
	r.paused += pause
	time.Sleep(pause)
}

func (r *recorder) load(path string, size int64) (string, error) {
	file, err := r.inputs.files.open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()

	// The pause may have let a writer finish, or put something else there.
	before, err := file.Stat()
	if err != nil {
		return "", err
	}
	if !before.Mode().IsRegular() || before.Size() != size {
		return "", errTorn
	}
	data, err := io.ReadAll(io.LimitReader(file, size))
	if err != nil {
		return "", err
	}
	if stampOf(file.Stat()) != stampOf(before, nil) {
		return "", errTorn
	}
	return string(data), nil
}
