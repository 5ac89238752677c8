// Package packaging has only the tests of the files beside it.
package packaging

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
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
	for _, path := range []string{"../man/man1/nomad-vip.1", "README.md", "CHANGELOG.md", "docs/operations.md", "jobs/watcher.nomad.hcl", "examples/jobs/follow.nomad.hcl"} {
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

func run(root string, args ...string) (string, error) {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "DPKG_ROOT=" + root}
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// put writes files under root. A text that starts with "->" is a link's target.
func put(t *testing.T, root string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		err := os.MkdirAll(filepath.Dir(root+name), 0o755)
		if target, isLink := strings.CutPrefix(text, "->"); err == nil && isLink {
			err = os.Symlink(target, root+name)
		} else if err == nil {
			err = os.WriteFile(root+name, []byte(text), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestUninstallLeavesNoLinkAndNoOpinion(t *testing.T) {
	root, text, file := t.TempDir()+"/a root", must[string](t), must[[]byte](t)
	text(install(root, "/bin/sleep", "PREFIX=/usr", "PLUGIN_DIR=/srv/old plugins"))
	text(install(root, "/bin/sleep", "PREFIX=/usr/", "PLUGIN_DIR=/srv/plugins"))
	if entry := file(os.ReadFile(root + "/usr/lib/tmpfiles.d/nomad-vip.conf")); !bytes.Contains(entry, []byte("\nd /run/nomad-vip/track ")) {
		t.Errorf("nothing makes the directory at boot:\n%s", entry)
	}
	put(t, root, map[string]string{
		"/etc/nomad.d/a.hcl":            `data_dir = "/var/nomad"`,
		"/etc/nomad.d/b.json":           `{"plugin_dir": "/by hand", "name": "n1"}`,
		"/var/nomad/plugins/nomad-vip":  "->/usr/bin/nomad-vip",
		"/by hand/a":                    "->../usr/bin/nomad-vip",
		"/by hand/b":                    "->a",
		"/by hand/other":                "->/bin/sleep",
		"/run/nomad-vip/track/web":      "-254\n",
		"/run/nomad-vip/track/db":       "1\n",
		"/run/nomad-vip/track/not-ours": "->../../../etc/nomad.d/a.hcl",
	})

	text(run("", root+"/usr/share/nomad-vip/packaging/uninstall.sh"))
	const want = "by hand/other\netc/nomad.d/a.hcl\netc/nomad.d/b.json\nrun/nomad-vip/track/db\nrun/nomad-vip/track/not-ours\nrun/nomad-vip/track/web\n"
	if left := text(run("", "sh", "-c", `find "$0" ! -type d -printf '%P\n' | sort`, root)); left != want {
		t.Errorf("left:\n%s", left)
	}
	for name, want := range map[string]string{"web": "0\n", "db": "0\n", "not-ours": `data_dir = "/var/nomad"`} {
		if got := string(file(os.ReadFile(root + "/run/nomad-vip/track/" + name))); got != want {
			t.Errorf("%s holds %q, want %q", name, got, want)
		}
	}
}

func TestUninstallRefusesToRunFromTheCheckout(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, map[string]string{"/packaging/uninstall.sh": string(must[[]byte](t)(os.ReadFile("uninstall.sh")))})
	if out, err := run("", "sh", dir+"/packaging/uninstall.sh"); err == nil || !strings.Contains(out, "is not an installation") {
		t.Errorf("got %q, %v", out, err)
	}
}

func TestPackageScriptsTellRemovalFromUpgrade(t *testing.T) {
	for args, removal := range map[string]bool{"remove": true, "remove in-favour other 1.0": true, "0": true, "upgrade 1.2.0": false, "1": false} {
		root, text, file := t.TempDir(), must[string](t), must[[]byte](t)
		text(install(root, "/bin/sleep"))
		text(run(root, "sh", "postinst"))
		text("", os.WriteFile(root+"/run/nomad-vip/track/web", []byte("1\n"), 0o644))

		text(run(root, append([]string{"sh", "prerm"}, strings.Fields(args)...)...))
		_, err := os.Lstat(root + "/opt/nomad/data/plugins/nomad-vip")
		value := string(file(os.ReadFile(root + "/run/nomad-vip/track/web")))
		if os.IsNotExist(err) != removal || (value == "0\n") != removal {
			t.Errorf("prerm %s: the link gives %v, and the file holds %q", args, err, value)
		}
	}
}

// SELinux's commands are stand-ins that log their arguments, and /run is a private one.
func TestTheTrackDirectoryIsLabelledUnderSELinux(t *testing.T) {
	const module = "semodule -i nomad-vip.cil keepalived_var_run_t keepalived_var_run_t\n"
	const removal, warning = "semodule -r nomad-vip\n", "which could not be set"
	for name, c := range map[string]struct{ env, calls string }{
		"enabled":        {"FAILS=nothing", module + "restorecon -R track\n" + removal},
		"disabled":       {"FAILS=selinuxenabled", removal},
		"semodule fails": {"FAILS=semodule", module + removal},
	} {
		dir, text := t.TempDir(), must[string](t)
		for _, command := range []string{"selinuxenabled", "semodule", "restorecon"} {
			text("", os.WriteFile(dir+"/"+command, []byte(`#!/bin/sh
				[ $# = 0 ] || echo "${0##*/}" "$1" "${2##*/}" $(grep -so 'keepalived_[a-z_]*' "$2") >>"$PREFIX/calls"
				[ "${0##*/}" != "$FAILS" ]`), 0o755))
		}
		cmd := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-ec", `mount -t tmpfs none /run
			packaging/install.sh /bin/sleep; test -d /run/nomad-vip/track; "$PREFIX/share/nomad-vip/packaging/uninstall.sh"`)
		cmd.Dir, cmd.Env = "..", []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "PREFIX=" + dir, "PLUGIN_DIR=" + dir + "/plugins", c.env}
		out := must[[]byte](t)(cmd.CombinedOutput())
		if calls := string(must[[]byte](t)(os.ReadFile(dir + "/calls"))); calls != c.calls || bytes.Contains(out, []byte(warning)) != (name == "semodule fails") {
			t.Errorf("%s: called:\n%sprinted:\n%s", name, calls, out)
		}
	}
}
