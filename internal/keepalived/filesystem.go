package keepalived

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// fileSystem is all that a Read touches. Paths reach it uncleaned, because
// ".." after a symbolic link means what the kernel says it does.
type fileSystem interface {
	stat(path string) (fs.FileInfo, error)
	open(path string) (fs.File, error)
	// resolve returns an absolute path free of symbolic links, if it can.
	resolve(path string) string
}

type hostFiles struct{}

func (hostFiles) stat(path string) (fs.FileInfo, error) { return os.Stat(path) }

// open does not block, even if a FIFO has just taken the place of the file.
func (hostFiles) open(path string) (fs.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
}

func (hostFiles) resolve(path string) string {
	if !filepath.IsAbs(path) {
		if dir, err := os.Getwd(); err == nil {
			path = dir + "/" + path
		}
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
