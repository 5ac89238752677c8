package keepalived

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
)

var (
	errDirectory      = errors.New("it is a directory")
	errIrregular      = errors.New("it is not a regular file")
	errExecutable     = errors.New("it is executable, and keepalived reads no such file")
	errResized        = errors.New("it changed while it was being read")
	errTooLarge       = fmt.Errorf("the files hold more than the limit of %d MiB", maxBytes>>20)
	errTooManyLookups = fmt.Errorf("more than the limit of %d paths and directory entries", maxLookups)
)

// hostFiles is the host's file system. Unlike os.DirFS it takes paths as they
// are, because ".." after a symbolic link means what the kernel says it does.
type hostFiles struct{}

func (hostFiles) Stat(path string) (fs.FileInfo, error) { return os.Stat(path) }

// Open does not block, even if a FIFO has just taken the place of the file.
func (hostFiles) Open(path string) (fs.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
}

// Inputs is what a Read saw of the host. It never changes, so it is safe for
// concurrent use. The zero value has seen nothing.
type Inputs struct {
	files   fs.StatFS
	host    string // set if the id came from the host name
	results map[lookup]result
}

// Changed reports whether a new Read could give another result. It reads the
// files again, but parses nothing.
func (in Inputs) Changed() bool {
	if in.host != "" {
		if host, _ := os.Hostname(); host != in.host {
			return true
		}
	}
	for l, was := range in.results {
		now := l.run(in.files)
		if !errors.Is(now.err, was.err) || !bytes.Equal(now.data, was.data) || !slices.Equal(now.paths, was.paths) {
			return true
		}
	}
	return false
}

// lookup asks for a file or, with a wildcard, for the matches in a directory.
type lookup struct{ path, wildcard string }

type result struct {
	info    fs.FileInfo // of the file
	data    []byte
	paths   []string // of the matches
	entries int      // in the directory, matching or not
	err     error    // without the path
}

func (l lookup) run(files fs.StatFS) (r result) {
	if l.wildcard == "" {
		r.info, r.data, r.err = readFile(files, l.path)
	} else {
		r.paths, r.entries, r.err = match(files, l.path, l.wildcard)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](r.err); ok {
		r.err = pathErr.Err
	}
	return r
}

// readFile reads a file if keepalived would.
func readFile(files fs.StatFS, path string) (fs.FileInfo, []byte, error) {
	info, err := files.Stat(path)
	switch {
	case err != nil:
		return nil, nil, err
	case info.IsDir():
		return nil, nil, errDirectory
	case !info.Mode().IsRegular():
		return nil, nil, errIrregular
	case info.Mode()&0o111 != 0:
		return nil, nil, errExecutable
	case info.Size() > maxBytes:
		return nil, nil, errTooLarge
	}
	file, err := files.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	data := make([]byte, info.Size()+1) // the extra byte shows a file that has grown
	switch n, err := io.ReadFull(file, data); {
	case err != nil && err != io.EOF && err != io.ErrUnexpectedEOF:
		return nil, nil, err
	case n != len(data)-1:
		return nil, nil, errResized
	default:
		return info, data[:n], nil
	}
}

// isAbsent reports whether err means that there is nothing at a path.
func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) ||
		errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENAMETOOLONG)
}

// isUnusable reports whether err means a file that keepalived would not read.
func isUnusable(err error) bool {
	return errors.Is(err, errDirectory) || errors.Is(err, errIrregular) || errors.Is(err, errExecutable)
}

// recorder makes the lookups of one Read, each once, and keeps their results.
type recorder struct {
	Inputs
	lookups, bytes int
}

func (r *recorder) look(l lookup) result {
	found, seen := r.results[l]
	if !seen {
		found = l.run(r.files)
		r.results[l] = found
		r.bytes += len(found.data)
	}
	// A very long path or wildcard counts as several.
	r.lookups += 1 + len(l.path)/256 + found.entries*(1+len(l.wildcard)/256)
	switch {
	case r.lookups > maxLookups:
		found.err = errTooManyLookups
	case r.bytes > maxBytes:
		found.err = errTooLarge
	}
	return found
}
