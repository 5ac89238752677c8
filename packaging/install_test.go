// Package packaging has only the tests of the files beside it.
package packaging

import (
	"bytes"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// install stages program under root, as `make install` would nomad-vip.
func install(root, program string, env ...string) (string, error) {
	cmd := exec.Command("packaging/install.sh", program)
	cmd.Dir = ".."
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "DESTDIR=" + root}, env...)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func must[V string | []byte](t *testing.T) func(V, error) V {
	return func(v V, err error) V {
		t.Helper()
		if err != nil {
			t.Fatalf("%v: %s", err, v)
		}
		return v
	}
}

func TestInstallGoesWhereItIsTold(t *testing.T) {
	root, text, file := t.TempDir()+"/a root", must[string](t), must[[]byte](t)
	text(install(root, "/bin/sleep", "PREFIX=/usr", "PLUGIN_DIR=/srv/plugins"))

	for _, name := range []string{"nomad-vip", "nomad-vip-device"} {
		if got := text(os.Readlink(root + "/srv/plugins/" + name)); got != "/usr/bin/nomad-vip" {
			t.Errorf("%s links to %s", name, got)
		}
	}
	if unit := file(os.ReadFile(root + "/usr/lib/systemd/system/nomad-vip.service")); !bytes.Contains(unit, []byte("\nExecStart=/usr/bin/nomad-vip watch")) {
		t.Errorf("the unit runs another path:\n%s", unit)
	}
	for _, path := range []string{"README.md", "docs/operations.md", "jobs/watcher.nomad.hcl", "examples/jobs/follow.nomad.hcl"} {
		file(os.ReadFile(root + "/usr/share/nomad-vip/" + path))
	}
}

func TestInstallReplacesARunningBinary(t *testing.T) {
	root, text, file := t.TempDir(), must[string](t), must[[]byte](t)
	binary := root + "/usr/local/bin/nomad-vip"
	text(install(root, "/bin/sleep"))
	running := &exec.Cmd{Path: binary, Args: []string{"sleep", "60"}}
	if err := running.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = running.Process.Kill(), running.Wait() }()

	text(install(root, "/bin/sh"))
	if !bytes.Equal(file(os.ReadFile(binary)), file(os.ReadFile("/bin/sh"))) {
		t.Error("the old binary is still there")
	}
}

func TestInstallRefusesARelativePrefix(t *testing.T) {
	out, err := install(t.TempDir()+"/", "/bin/sleep", "PREFIX=usr")
	if err == nil || !strings.Contains(out, `"usr" is relative`) {
		t.Errorf("got %q, %v", out, err)
	}
}
