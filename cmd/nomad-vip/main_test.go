package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// invocation is what a command did.
type invocation struct {
	code           int
	stdout, stderr string
}

// isolate moves to an empty directory, and points the default addresses at
// sockets in it that do not exist.
func isolate(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "NOMAD_") || strings.HasPrefix(name, "CONSUL_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("NOMAD_ADDR", "unix://"+filepath.Join(dir, "nomad.sock"))
	t.Setenv("CONSUL_HTTP_ADDR", "unix://"+filepath.Join(dir, "consul.sock"))
}

// invoke splits line at each space.
func invoke(ctx context.Context, line string) invocation {
	var stdout, stderr strings.Builder
	code := execute(ctx, strings.FieldsFunc(line, func(r rune) bool { return r == ' ' }), &stdout, &stderr)
	return invocation{code, stdout.String(), stderr.String()}
}

func writeConf(t *testing.T, text string) {
	if err := os.WriteFile("k.conf", []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestBadInputGetsOneLineAndExit1(t *testing.T) {
	isolate(t)
	writeConf(t, "vrrp_instance web {\n auth_pass secret\n")
	const watch = "watch -http-address= "
	for line, want := range map[string]string{
		"lsit":            `"lsit" is not a command: use one of watch, list, check`,
		"list -jsno":      "not defined: -jsno: see nomad-vip list -help",
		"list -\x1b[2J\n": `not defined: -\x1b[2J\n`,
		"list -vip":       "needs an argument: -vip",
		"list -vip ::1 -require-keepalived=maybe": `"maybe"`,
		"list -vip web=192.0.2.300":               `"192.0.2.300" is not an IP address: write [NAME=]ADDR`,
		"list -vip a=::1 -vip a=::2":              `"a" is used twice`,
		"list -keepalived-conf missing":           "missing",
		"list -keepalived-conf .":                 "it is a directory",
		"list -keepalived-conf k.conf":            "k.conf:1: ",
		"check -keepalived-conf k.conf":           "k.conf:1: ",
		"check -vip web=::1 db":                   `VIP "db" is not declared: the declared names are web`,
		"check -vip web=::1 web -eligible":        `unexpected argument "-eligible": flags come first`,
		"move web -clear":                         `unexpected argument "-clear": flags come first, as in nomad-vip move [flags] NAME [NODE]`,
		"run web -steer -- true":                  `unexpected argument "-steer": flags come first`,
		"move":                                    "NAME is missing",
		"pause":                                   "NAME is missing",
		"move -force web":                         "move -force NAME NODE",
		"move -clear web n2":                      "move -clear NAME",
		"resume web n2":                           `unexpected argument "n2"`,
		"history":                                 "cannot read Nomad",
		"check -eligible web":                     "takes no VIP name",
		"version now":                             `unexpected argument "now"`,
		watch + "-vip web":                        `"web" is not an IP address`,
		watch + "-user no-such-user":              `-user="no-such-user": user: unknown user`,
		watch + "-log-level loud":                 `"loud" is not a log level: use debug`,
		watch + "-nomad-address 192.0.2.1":        `"192.0.2.1" is not an address for Nomad`,
		watch + "-consul-prefix a//b":             `"a//b" is not a Consul key prefix`,
		watch + "-node-meta -nomad-address=":      "-node-meta needs Nomad",
		watch + "-require-keepalived":             "unless -vip or -keepalived-conf is given",
		"watch -http-address nonsense":            "give another -http-address",
	} {
		// A watcher that wrongly starts ends at once.
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		got := invoke(ended, line)
		if got.code != 1 || got.stdout != "" || !strings.HasPrefix(got.stderr, "nomad-vip: ") || !strings.Contains(got.stderr, want) ||
			strings.Count(got.stderr, "\n") != 1 || strings.Contains(got.stderr, "secret") {
			t.Errorf("%q: got %+v, want %s", line, got, want)
		}
	}
}

func TestHelp(t *testing.T) {
	isolate(t)
	help := invoke(t.Context(), "-help")
	if bare := invoke(t.Context(), ""); help.code != 0 || bare != (invocation{1, "", help.stdout}) {
		t.Errorf("-help: %+v; no command: %+v", help, bare)
	}
	for _, c := range commands {
		got := invoke(t.Context(), c.name+" -help")
		if got != invoke(t.Context(), "help "+c.name) || got.code != 0 || got.stderr != "" || !strings.HasPrefix(got.stdout, "Usage: nomad-vip "+c.name) || !strings.Contains(help.stdout, c.summary) {
			t.Errorf("%s: got %+v", c.name, got)
		}
	}
}

// Nomad refuses to start with a plugin whose version does not parse.
func TestVersionAlwaysParses(t *testing.T) {
	defer func(was string) { stamped = was }(stamped)
	for stamp, want := range map[string]string{"v1.2.3": "1.2.3", "1.2.3-4-gabcdef": "1.2.3-4-gabcdef", "": "0.0.0-dev", "dev": "0.0.0-dev"} {
		stamped = stamp
		for _, line := range []string{"version", "-version"} {
			if got := invoke(t.Context(), line); got != (invocation{0, "nomad-vip " + want + "\n", ""}) {
				t.Errorf("stamped %q: got %+v", stamp, got)
			}
		}
	}
}

func TestWatchEndsCleanlyWhenTold(t *testing.T) {
	isolate(t)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	got := invoke(ended, "watch -vip ::1 -nomad-address= -consul-address= -http-address=127.0.0.1:0 -log-json")
	if got.code != 0 || got.stdout != "" || !strings.Contains(got.stderr, `"@message":"watching"`) {
		t.Errorf("got %+v", got)
	}
}
