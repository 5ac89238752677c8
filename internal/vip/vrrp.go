package vip

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// readVRRP returns the inodes of the VRRP sockets in this network namespace.
// A live keepalived has such a socket wherever its process runs, and unlike a
// pid file the socket cannot outlast it.
func readVRRP() (string, error) {
	for _, table := range []string{"/proc/self/net/raw", "/proc/self/net/raw6"} {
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
