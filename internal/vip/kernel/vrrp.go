package kernel

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

var rawTables = []string{"/proc/self/net/raw", "/proc/self/net/raw6"}

// ReadVRRP returns the inodes of the VRRP sockets in this network namespace.
// A live keepalived has such a socket wherever its process runs, and unlike a
// pid file the socket cannot outlast it. A reload replaces the sockets, and so
// does a respawn of the VRRP process, or a link that is made again.
func ReadVRRP() (string, error) {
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

// KeepalivedRuns reports whether a process of that name lives in this network namespace. Unlike
// ReadVRRP it sees one that is starting or reloading, but it needs root and reads all of /proc.
func KeepalivedRuns() bool { return len(keepalivedProcesses()) > 0 }

// keepalivedProcesses returns their directories in /proc.
func keepalivedProcesses() (dirs []string) {
	own, _ := os.Readlink("/proc/self/ns/net")
	names, _ := filepath.Glob("/proc/[0-9]*/comm") // the pattern is valid
	for _, path := range names {
		if name, _ := os.ReadFile(path); string(name) != "keepalived\n" { // the process may have ended
			continue
		}
		if network, _ := os.Readlink(filepath.Dir(path) + "/ns/net"); network == own { // a zombie has none
			dirs = append(dirs, filepath.Dir(path))
		}
	}
	return dirs
}

// VRRPProbe keeps the tables open. Opening one for each poll would add some 150 µs
// to it, which is 0.03% of a core.
type VRRPProbe struct {
	tables []int
	page   [4096]byte
}

// OpenVRRPProbe returns a probe that the caller closes.
func OpenVRRPProbe() *VRRPProbe {
	p := &VRRPProbe{}
	for _, table := range rawTables {
		if fd, err := unix.Open(table, unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			p.tables = append(p.tables, fd)
		}
	}
	return p
}

// Read is ReadVRRP for a caller that expects the last answer again. It mostly
// needs only the first page of a table to say so.
func (p *VRRPProbe) Read(last string) (string, error) {
	for _, fd := range p.tables {
		// The table is in memory, so the call cannot block. Ticker says why it is raw.
		n, _, errno := unix.RawSyscall6(unix.SYS_PREAD64, uintptr(fd), uintptr(unsafe.Pointer(&p.page)), uintptr(len(p.page)), 0, 0, 0)
		if found := vrrpSockets(string(p.page[:max(int(n), 0)])); errno != 0 || found != "" && found != last {
			break
		} else if found != "" {
			return last, nil
		}
	}
	return ReadVRRP()
}

// Close closes the tables.
func (p *VRRPProbe) Close() {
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
