// Package atomicfile replaces a file so that a reader finds either the old text or the new.
package atomicfile

import (
	"fmt"
	"os"
	"path/filepath"
)

// Write makes the file's directory if need be. It does not sync: the files are of no use after
// a reboot, and a handover waits for some of them.
func Write(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	draft := fmt.Sprint(path, ".new-", os.Getpid())
	if err := os.WriteFile(draft, data, 0o644); err != nil {
		return err
	}
	return os.Rename(draft, path)
}
