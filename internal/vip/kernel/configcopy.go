package kernel

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// ConfigCopy is the file in memory to which keepalived copies its config at each start
// and reload. Its processes parse that copy, also after a respawn, so it is what they run.
type ConfigCopy struct {
	// Process is the directory in /proc of a process that has the copy open, and Path its descriptor there.
	Process, Path string
	Written       time.Time
}

// ConfigCopies finds the copies in this network namespace. It needs root, and reads all of /proc.
func ConfigCopies() (copies []ConfigCopy) {
	for _, process := range keepalivedProcesses() {
		descriptors, _ := filepath.Glob(process + "/fd/*") // the pattern is valid
		for _, path := range descriptors {
			if target, _ := os.Readlink(path); !strings.HasPrefix(target, "/memfd:/keepalived/consolidated_configuration") {
				continue
			}
			// Any user can give a process and a file these names, so only root's count.
			if info, err := os.Stat(path); err == nil && ownedByRoot(info) {
				copies = append(copies, ConfigCopy{process, path, info.ModTime()})
			}
		}
	}
	return copies
}

func ownedByRoot(info os.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && stat.Uid == 0
}

// Changed reports whether the copy has been written again, or its process has ended.
func (c ConfigCopy) Changed() bool {
	info, err := os.Stat(c.Path)
	return err != nil || !info.ModTime().Equal(c.Written)
}

// SameFile reports whether keepalived, perhaps in a container, means by theirs the file that this process means by ours.
func (c ConfigCopy) SameFile(theirs, ours string) bool {
	base := "/cwd/"
	if filepath.IsAbs(theirs) {
		base = "/root"
	}
	a, errA := os.Stat(c.Process + base + theirs)
	b, errB := os.Stat(ours)
	if errA != nil && errB != nil {
		return theirs == ours // it has been removed since
	}
	return errA == nil && errB == nil && os.SameFile(a, b)
}
