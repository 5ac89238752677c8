package vip

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

var rawTables = []string{"/proc/self/net/raw", "/proc/self/net/raw6"}

// readVRRP returns the inodes of the VRRP sockets in this network namespace.
// A live keepalived has such a socket wherever its process runs, and unlike a
// pid file the socket cannot outlast it.
func readVRRP() (string, error) {
	for _, table := range rawTables {
		text, err := os.ReadFile(table)
		if errors.Is(err, fs.ErrNotExist) && strings.HasSuffix(table, "6") {
			break // a kernel without IPv6
		}
		if err != nil {
			return "", fmt.Errorf("looking for keepalived's socket: %w", err)
		}
		if inodes := vrrpSockets(string(text)); inodes != "" {
			return inodes, nil
		}
	}
	return "", nil
}

// vrrpProbe keeps the tables open. Opening them for each poll would double what
// an idle process costs.
type vrrpProbe struct {
	tables []int
	page   [4096]byte
}

func openVRRPProbe() *vrrpProbe {
	p := &vrrpProbe{}
	for _, table := range rawTables {
		if fd, err := unix.Open(table, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			p.tables = append(p.tables, fd)
		}
	}
	return p
}

// unchanged reports whether readVRRP would still return inodes. It mostly needs
// only the first page of a table to say so.
func (p *vrrpProbe) unchanged(inodes string) bool {
	for _, fd := range p.tables {
		if n, err := unix.Pread(fd, p.page[:], 0); err == nil && inodes != "" && vrrpSockets(string(p.page[:n])) == inodes {
			return true
		}
	}
	now, err := readVRRP()
	return err == nil && now == inodes
}

func (p *vrrpProbe) close() {
	for _, fd := range p.tables {
		_ = unix.Close(fd)
	}
}

// vrrpSockets picks from a raw socket table, whose "port" is the IP protocol:
// VRRP (112), or AH (51) for an instance with auth_type AH.
func vrrpSockets(table string) string {
	const local, inode = 1, 9
	var inodes []string
	for line := range strings.Lines(table) {
		f := strings.Fields(line)
		if len(f) > inode && (strings.HasSuffix(f[local], ":0070") || strings.HasSuffix(f[local], ":0033")) {
			inodes = append(inodes, f[inode])
		}
	}
	return strings.Join(inodes, ",")
}
