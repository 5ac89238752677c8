package keepalived

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func cases(t *testing.T) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join("testdata", "*", mainFile))
	if err != nil || len(files) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	return files
}

func TestCases(t *testing.T) {
	for _, file := range cases(t) {
		t.Run(filepath.Base(filepath.Dir(file)), func(t *testing.T) {
			data, err := os.ReadFile(filepath.Join(filepath.Dir(file), "expected.json"))
			must(t, err)
			var want map[string][]netip.Addr
			must(t, json.Unmarshal(data, &want))

			config, _, err := Read(file, "n1")
			must(t, err)
			got := map[string][]netip.Addr{}
			for _, in := range config.Instances {
				got[in.Name] = slices.SortedFunc(slices.Values(in.Addresses), netip.Addr.Compare)
				slices.SortFunc(want[in.Name], netip.Addr.Compare)
			}
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestForms(t *testing.T) {
	for _, f := range slices.Concat(allForms(), newerForms) {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			config, _, err := Read(f.files.write(t, f.conf), "n1")
			must(t, err)
			if got := summary(config.Instances); got != f.want {
				t.Errorf("got %s, want %s", got, f.want)
			}
			all := strings.Join(config.Warnings, "\n")
			if !strings.Contains(all, f.warn) || f.warn == "" && all != "" {
				t.Errorf("want warning %q, got:\n%s", f.warn, all)
			}
			for _, warning := range config.Warnings {
				checkMessage(t, warning)
			}
		})
	}
}

func TestAllFields(t *testing.T) {
	files := tree{"d/a": "\n" + vrrp("a.b", "interface eth1", vips("192.0.2.1"), block("track_script", "s weight 3"))}
	config, _, err := read(files.inMemory("#\n"+block("vrrp_script s", `script 'killall -0 haproxy'`)+"include d/a"), mainFile, "n1")
	must(t, err)
	want := Config{Instances: []Instance{{
		Name:              "a.b",
		Addresses:         []netip.Addr{netip.MustParseAddr("192.0.2.1")},
		Interface:         "eth1",
		Scripts:           []Script{{Name: "s", Command: "killall -0 haproxy", Weight: 3, At: Position{mainFile, 2}}},
		ConfiguredScripts: []Script{{Name: "s", Command: "killall -0 haproxy", Weight: 3, At: Position{mainFile, 2}}},
		Priority:          100,
		TrackedLinks:      []string{"eth1"},
		At:                Position{"d/a", 2},
		Placement:         Placement{Prefixes: []netip.Prefix{netip.MustParsePrefix("192.0.2.1/32")}, ExactLink: true},
	}}, Timings: map[string]Timing{"a.b": {Version: 2, Interval: time.Second, Missed: 3}}}
	if !reflect.DeepEqual(config, want) {
		t.Errorf("got %+v, want %+v", config, want)
	}
}

func TestIDDefaultsToShortHostName(t *testing.T) {
	host, err := os.Hostname()
	must(t, err)
	short, _, _ := strings.Cut(host, ".")
	config, inputs, err := Read(tree{}.write(t, vrrp("a", vips("@"+short+" 192.0.2.1"))), "")
	must(t, err)
	if got := summary(config.Instances); got != "a=.1" {
		t.Errorf("got %s", got)
	}
	if inputs.host += "x"; !inputs.Changed() {
		t.Error("a new host name is no change")
	}
}

// refusedIncludes stop keepalived too, which the e2e test confirms.
var refusedIncludes = []form{
	{name: "includer", conf: "includer x\n" + a1, files: tree{"x*": ""}, want: "executable"},
	{name: "includem", conf: "includem x\n" + a1, want: `:1: cannot include "x": file does not exist`},
	{name: "includem directory", conf: "includem x/*\n" + a1, want: "does not exist"},
	{name: "includew", conf: "includew *.x\n" + a1, want: "no file matches"},
	{name: "includeb", conf: "includeb {a,x}\n", files: tree{"a": a1}, want: "braces"},
	{name: "includea", conf: "includea d\n" + a1, files: tree{"d/x": ""}, want: "directory"},
	{name: "include_check", conf: block("global_defs", "include_check match") + "include a\n", files: tree{"a": a1 + "include x\n"}, want: "a:9: cannot include"},
	{name: "include_check added", conf: block("global_defs", "include_check +wildcard_match") + "include *.x\n" + a1, want: "no file matches"},
}

var refused = []form{
	{name: "empty", want: ":1: the file holds no statement"},
	{name: "only comments", conf: "! Configuration\n\n  # more\n", want: "no statement"},
	{name: "unclosed", conf: a1 + "vrrp_instance b {\nauth_pass " + secret, want: `:9: unbalanced braces: this "{"`},
	{name: "extra brace", conf: a1 + "}\n", want: `:9: unbalanced braces: this "}"`},
	{name: "brace in a password", conf: vrrp("a", block("authentication", "auth_pass x}"+secret)), want: "unbalanced"},
	{name: "no block", conf: a1 + "vrrp_instance b", want: ":9: the file ends before the block"},
	{name: "no value", conf: vrrp("a", "interface"), want: ":4: interface has no value"},
	{name: "placeholder value", conf: vrrp("a", "interface {{ x }}"), want: ":4: interface has no value, or a template placeholder"},
	{name: "net_namespace", conf: a1 + "net_namespace blue\n", want: ":9: net_namespace"},
	{name: "cycle", conf: "include a\n", files: tree{"a": "\ninclude ./*.conf\n"}, want: "a:2: cannot include"},
	{name: "cycle by link", conf: "include a\n", files: tree{"a@": mainFile}, want: "include cycle"},
	{name: "include in a value", conf: "$V=x \\\ninclude a \\\ny\n", want: ":2: keepalived cannot follow"},
	{name: "Jinja", conf: vrrp("a", vips("{{ vip }}/24")), want: `:5: "{{" starts a template placeholder`},
	{name: "angle", conf: vrrp("a", vips("<VIP>")), want: `:5: skipped "<VIP>"`},
	{name: "long word", conf: vrrp("a", vips(strings.Repeat("x", 900))), want: `xx...": it is not`},
	{name: "undefined", conf: vrrp("a", vips("${VIP}")), want: `:5: "${VIP}" is undefined`},
	{name: "variable in a password", conf: vrrp("a", "auth_pass ${"+secret+"}"), want: ":4: a variable is undefined"},
	{name: "random address", conf: vrrp("a", vips("192.0.2.${_RANDOM 1 9}")), want: "_RANDOM"},
	{name: "address from the environment", conf: a1 + vrrp("b", vips("192.0.2.2", "${_ENV VIP}/24")), want: ":14: an address depends on ${_ENV}"},
	{name: "environment through a variable", conf: "$N=VIP\n$V=192.0.2.${_ENV ${N}}\n" + a1 + vrrp("b", vips("$V")), want: "an address depends on ${_ENV}"},
	{name: "dev from the environment", conf: vrrp("a", vips("192.0.2.1 dev ${_ENV LINK}")), want: "the link of an address depends"},
	{name: "name from the environment", conf: vrrp("a${_ENV N}", vips("192.0.2.1")), want: "the name of a vrrp_instance depends"},
	{name: "keyword from the environment", conf: a1 + "${_ENV MORE}\n", want: "a keyword depends"},
	{name: "include from the environment", conf: a1 + "include ${_ENV SITE}/*.conf\n", want: "an include depends"},
	{name: "conditional from the environment", conf: "$ON=@${_ENV HOST}\n" + vrrp("a", vips("192.0.2.1", "$ON 192.0.2.2")), want: "a conditional depends"},
	{name: "sequence from the environment", conf: "$N=${_ENV N}\n" + a1 + vrrp("b", vips("~SEQ(n,$N) 192.0.2.$n")), want: "a loop depends"},
	{name: "list from the environment", conf: a1 + vrrp("b", vips("~LST(n,${_ENV N}) 192.0.2.$n")), want: "a loop depends"},
	{name: "lone CR", conf: strings.ReplaceAll("# x\n"+a1, "\n", "\r"), want: "carriage return"},
	{name: "BOM", conf: "\ufeff" + a1, want: ":1: byte-order mark"},
	{name: "non-breaking spaces", conf: strings.ReplaceAll(a1, " ", "\u00a0"), want: ":1: byte-order mark (BOM), non-breaking space"},
	{name: "Latin-1 non-breaking spaces", conf: strings.ReplaceAll(a1, " ", "\xa0"), want: "non-breaking space"},
	{name: "UTF-16", conf: "\xff\xfe" + strings.Join(strings.Split(a1, ""), "\x00"), want: "UTF-16"},
	{name: "newline in a file name", conf: "include d/*\n", files: tree{"d/a\nb": "}"}, want: `a\nb:1: unbalanced`},
}

func TestRefused(t *testing.T) {
	for _, f := range slices.Concat(refused, refusedIncludes) {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			config, inputs, err := Read(f.files.write(t, f.conf), "n1")
			if err == nil || !strings.Contains(err.Error(), f.want) {
				t.Fatalf("got error %v, want %q", err, f.want)
			}
			checkMessage(t, err.Error())
			if config.Instances != nil || inputs.Changed() {
				t.Errorf("got instances %v, changed %t", config.Instances, inputs.Changed())
			}
		})
	}
}

func TestTruncatedFileNeverGivesOtherVIPs(t *testing.T) {
	conf := strings.TrimSpace(vrrp("a", vips("192.0.2.100", "192.0.2.101")))
	for size := range len(conf) {
		config, _, err := read(tree{}.inMemory(conf[:size]), mainFile, "n1")
		if err == nil && len(config.Instances) > 0 {
			t.Errorf("%q gives %s", conf[:size], summary(config.Instances))
		}
	}
}

func TestUnusableMainFile(t *testing.T) {
	dir := filepath.Dir(tree{"x*": a1}.write(t, a1))
	must(t, syscall.Mkfifo(dir+"/fifo", 0o644))
	for file, want := range map[string]error{
		dir:           errDirectory,
		dir + "/fifo": errIrregular,
		dir + "/gone": fs.ErrNotExist,
		dir + "/x":    errExecutable,
		os.DevNull:    errIrregular,
	} {
		if _, _, err := Read(file, "n1"); !errors.Is(err, want) || !strings.HasPrefix(err.Error(), file+": ") {
			t.Errorf("%s: got %v, want %v", file, err, want)
		}
	}
}

func TestIncludedFIFOIsSkipped(t *testing.T) {
	file := tree{}.write(t, "include fifo\ninclude fifo/*\n"+a1)
	must(t, syscall.Mkfifo(filepath.Join(filepath.Dir(file), "fifo"), 0o644))
	config, _, err := Read(file, "n1")
	if err != nil || len(config.Warnings) != 2 {
		t.Errorf("got %v, %v", config, err)
	}
}

// failing cannot open one path, which a mode cannot bring about for root.
type failing struct {
	fs.StatFS
	path string
	err  error
}

func (f *failing) Open(path string) (fs.File, error) {
	if path == f.path {
		return nil, &fs.PathError{Op: "open", Path: path, Err: f.err}
	}
	return f.StatFS.Open(path)
}

func TestUnreadableIsAnErrorUntilItPasses(t *testing.T) {
	for _, path := range []string{mainFile, "d/.", "d/b"} {
		for _, cause := range []error{syscall.EACCES, syscall.EIO} {
			files := &failing{tree{"d/b": b2}.inMemory(a1 + "include d/*"), path, cause}
			_, inputs, err := read(files, mainFile, "n1")
			if !errors.Is(err, cause) || inputs.Changed() {
				t.Errorf("%s: got %v, changed %t", path, err, inputs.Changed())
			}
			if files.path = ""; !inputs.Changed() {
				t.Errorf("%s: missed the end of %v", path, cause)
			}
		}
	}
}

func TestWarningsAreCapped(t *testing.T) {
	config, _, err := read(tree{}.inMemory(strings.Repeat("x\n", 150)), mainFile, "n1")
	must(t, err)
	want := fmt.Sprintf("%s:101: 50 more warnings from here on", mainFile)
	if len(config.Warnings) != maxWarnings+1 || config.Warnings[maxWarnings] != want {
		t.Errorf("got %q", config.Warnings)
	}
}
