package control

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// trackDirectory finds what is wrong with the track files' directory before a handover depends on it.
type trackDirectory struct {
	seen loadedDirectory
	// trouble is empty if nothing is wrong.
	trouble string
	// repaired means that a handover which has failed may work now.
	repaired bool
}

// loadedDirectory is the directory that was there when keepalived last loaded its config, and so opened new sockets.
// keepalived watches that one, and no other of the same name.
type loadedDirectory struct {
	Sockets string `json:"Sockets"`
	ID      string `json:"ID"`
}

func (d *trackDirectory) look(dir, sockets string) {
	var file unix.Statx_t
	_ = unix.Statx(unix.AT_FDCWD, dir, 0, unix.STATX_INO|unix.STATX_BTIME, &file) // a missing one has the ID of zeros
	id := fmt.Sprint(file.Dev_major, file.Dev_minor, file.Ino, file.Btime.Sec, file.Btime.Nsec)
	if sockets != d.seen.Sockets || sockets == "" {
		d.repaired, d.seen = d.repaired || sockets != "", loadedDirectory{sockets, id}
	}
	var trouble string
	var disk unix.Statfs_t
	switch err := unix.Statfs(dir, &disk); {
	case id != d.seen.ID:
		trouble = dir + " has been made since keepalived loaded its config, so keepalived does not watch it: reload keepalived"
	case err != nil: // the next write makes it
	case disk.Flags&unix.ST_RDONLY != 0:
		trouble = dir + " is on a read-only file system"
	case disk.Blocks > 0 && disk.Bfree == 0, disk.Files > 0 && disk.Ffree == 0:
		trouble = "the file system of " + dir + " is full"
	}
	d.repaired, d.trouble = d.repaired || d.trouble != "" && trouble == "", trouble
}

func (d *trackDirectory) takeRepaired() (repaired bool) {
	repaired, d.repaired = d.repaired, false
	return repaired
}
