// Package atomicfile replaces a file so that a reader finds either the old text or the new.
package atomicfile

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
)

// Write makes the file's directory if need be. It does not sync: its files are of no use after
// a reboot, and a handover waits for some of them.
func Write(path string, data []byte) error { return write(path, data, 0) }

// WriteDurably is Write for a file that must be whole after a power cut, though it may then have its old text.
func WriteDurably(path string, data []byte) error { return write(path, data, os.O_SYNC) }

func write(path string, data []byte, flags int) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	draft := fmt.Sprint(path, ".new-", os.Getpid())
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|flags, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := cmp.Or(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(draft, path)
}
