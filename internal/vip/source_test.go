package vip

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/latest"
)

func instance(name, link string, addresses ...string) string {
	return fmt.Sprintf("vrrp_instance %s {\n interface %s\n virtual_ipaddress {\n  %s\n }\n}\n", name, link, strings.Join(addresses, "\n  "))
}

var confA, confB = instance("a", "eth0", "192.0.2.1"), instance("b", "eth0", "192.0.2.2")

func TestLoad(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		settings   Settings
		conf, want string
	}{
		{Settings{}, instance("VI.1", "eth0", "192.0.2.1/24", "192.0.2.2"), "VI_1=192.0.2.1,192.0.2.2!"},
		{Settings{VIPs: []string{"x=::1"}}, confA, "x=::1 a=192.0.2.1!"},
		{Settings{VIPs: []string{"x=::1"}, RequireKeepalived: new(true)}, confA, "x=::1! a=192.0.2.1!"},
		{Settings{RequireKeepalived: new(false)}, confA, "a=192.0.2.1"},
		{Settings{ConfigID: "two"}, instance("a", "eth0", "@one 192.0.2.1", "@two 192.0.2.2"), "a=192.0.2.2!"},
		{Settings{}, instance("a", "eth0", "fe80::1") + instance("b", "eth1", "fe80::1"), "a=fe80::1@eth0! b=fe80::1@eth1!"},
		{
			Settings{}, instance("a.b", "eth0", "::1") + instance("a_b", "eth0", "::2"),
			`k.conf:7: VIP names "a.b" and "a_b" both become "a_b": rename one`,
		},
		{
			Settings{VIPs: []string{"a=::1"}}, confA,
			`k.conf:1: VIP name "a" is used twice: rename one, or list both addresses in one VIP with a comma`,
		},
		{
			Settings{VIPs: []string{"x=192.0.2.1"}}, confA,
			`k.conf:1: address 192.0.2.1 is in both this instance and the listed VIP "x": keep it in one`,
		},
	} {
		writeFile(t, "k.conf", c.conf)
		c.settings.KeepalivedConf = "k.conf"
		vips, _, err := mustSource(t, c.settings).Load()
		got := specs(vips)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func mustSource(t *testing.T, s Settings) *Source {
	t.Helper()
	source, err := NewSource(s)
	if err != nil {
		t.Fatal(err)
	}
	return source
}

func TestDefaultFileIsOnlyForSettingsThatDeclareNothing(t *testing.T) {
	if got := mustSource(t, Settings{VIPs: []string{}}).settings.KeepalivedConf; got != "/etc/keepalived/keepalived.conf" {
		t.Errorf("empty settings read %q", got)
	}
	if got := mustSource(t, Settings{VIPs: []string{"::1"}}).settings.KeepalivedConf; got != "" {
		t.Errorf("a list of VIPs also reads %q", got)
	}
}

// following is a Source that follows k.conf on a fake clock.
type following struct {
	*testing.T
	declared latest.Value[Declaration]
	log      strings.Builder
}

// follow runs scenario in an empty directory.
func follow(t *testing.T, scenario func(*following)) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) { scenario(&following{T: t}) })
}

func (f *following) start(earlier string, listed ...string) {
	source := mustSource(f.T, Settings{KeepalivedConf: "k.conf", VIPs: listed})
	go source.Follow(f.Context(), &f.declared, mustParse(earlier), hclog.New(&hclog.LoggerOptions{Output: &f.log}))
	synctest.Wait()
}

// write repeats itself until the file looks changed. The reader waits out the
// tick of a timestamp, but here it does so on the fake clock.
func (f *following) write(path, text string) {
	f.Helper()
	before, _ := os.Stat(path)
	for writeFile(f.T, path, text); before != nil; writeFile(f.T, path, text) {
		if now, _ := os.Stat(path); now.Size() != before.Size() || !now.ModTime().Equal(before.ModTime()) {
			return
		}
	}
}

func (f *following) must(errs ...error) {
	f.Helper()
	if err := errors.Join(errs...); err != nil {
		f.Fatal(err)
	}
}

// expect gives an edit two seconds to count.
func (f *following) expect(vips, problem string) *Declaration {
	f.Helper()
	time.Sleep(2 * time.Second)
	synctest.Wait()
	d, _ := f.declared.Get()
	if specs(d.VIPs) != vips || !strings.Contains(d.Problem, problem) || problem == "" && d.Problem != "" || !d.Linger {
		f.Fatalf("got %s with problem %q, want %s with %q", specs(d.VIPs), d.Problem, vips, problem)
	}
	return d
}

const vipA, vipB = "a=192.0.2.1!", "b=192.0.2.2!"

func TestFollowSeesEveryKindOfEdit(t *testing.T) {
	follow(t, func(f *following) {
		f.write("k.conf", confA)
		f.start("")
		f.expect(vipA, "")

		f.write("k.conf", confB) // in place, to the same size
		f.expect(vipB, "")

		f.write("k.conf.tmp", confA+"include conf.d/*.conf\n")
		f.must(os.Rename("k.conf.tmp", "k.conf"))
		f.expect(vipA, "")

		f.write("conf.d/b.conf", confB) // in a new directory
		f.expect(vipA+" "+vipB, "")
		f.write("conf.d/b.conf", instance("b", "eth0", "192.0.2.22"))
		f.expect(vipA+" b=192.0.2.22!", "")
		f.must(os.Remove("conf.d/b.conf"))
		f.expect(vipA, "")

		f.write("v1/k.conf", confB)
		f.write("v2/k.conf", confA)
		f.must(os.Symlink("v1", "current"), os.Remove("k.conf"), os.Symlink("current/k.conf", "k.conf"))
		f.expect(vipB, "")
		f.must(os.Symlink("v2", "next"), os.Rename("next", "current"))
		f.expect(vipA, "")
	})
}

func TestFollowKeepsTheLastGoodSet(t *testing.T) {
	follow(t, func(f *following) {
		f.write("k.conf", confA)
		f.start("")
		for text, problem := range map[string]string{
			"": "k.conf:1: the file holds no statement",
			confB + "vrrp_instance c {\n auth_pass secret\n": "k.conf:7: ",
			"include k.conf\n":                                    "k.conf:1: ",
			instance("b", "eth0", "VIP_HERE"):                     `k.conf:4: skipped "VIP_HERE"`,
			"global_defs {\n}\nnet_namespace elsewhere\n" + confB: "k.conf:3: ",
		} {
			f.write("k.conf", text)
			if f.expect(vipA, problem).Partial {
				f.Error("the last good set counts as partial")
			}
		}
		f.must(os.Remove("k.conf"))
		f.expect(vipA, "no such file")
		f.expect(vipA, "no such file")
		if log := f.log.String(); strings.Count(log, "no such file") != 1 || strings.Contains(log, "secret") {
			f.Errorf("want each problem once, and no password:\n%s", log)
		}
		f.write("k.conf", confB)
		f.expect(vipB, "")
	})
}

func TestFollowSkipsAFileThatIsBeingWritten(t *testing.T) {
	follow(t, func(f *following) {
		f.write("k.conf", confA+confB)
		f.start("")
		_, changed := f.declared.Get()
		text := confA // a good file, with a VIP too few
		for range 30 {
			text += "# more\n"
			f.write("k.conf", text)
			time.Sleep(110 * time.Millisecond)
		}
		select {
		case <-changed:
			f.Error("a part of the file counted")
		default:
		}
		f.write("k.conf", text+confB)
		f.expect(vipA+" "+vipB, "")
	})
}

func TestFollowReportsAFaultInFilesThatNeverSettle(t *testing.T) {
	follow(t, func(f *following) {
		f.write("k.conf", confA)
		f.start("")
		for i := range 30 {
			f.write("k.conf", "}\n"+strings.Repeat("\n", i))
			time.Sleep(110 * time.Millisecond)
		}
		if d, _ := f.declared.Get(); d.Problem == "" {
			f.Error("no problem is reported")
		}
		f.expect(vipA, "k.conf:1: ")
	})
}

func TestFollowStartsOnABrokenFile(t *testing.T) {
	for _, c := range []struct{ earlier, want string }{
		{"", "x=::1"},
		{vipA, "x=::1 " + vipA},
		{"x=::2 renamed=::1 " + vipA, "x=::1 " + vipA}, // the list was edited too
	} {
		follow(t, func(f *following) {
			f.start(c.earlier, "x=::1")
			if d := f.expect(c.want, "no such file"); d.Partial != (c.earlier == "") {
				f.Errorf("after %q, Partial is %t", c.earlier, d.Partial)
			}
			f.write("k.conf", confB)
			if f.expect("x=::1 "+vipB, "").Partial {
				f.Error("a good set counts as partial")
			}
		})
	}
}

func TestFollowWarnsOnceOfASkippedLine(t *testing.T) {
	follow(t, func(f *following) {
		conf := instance("a", "eth0", "192.0.2.1", "192.0.2.300")
		f.write("k.conf", conf)
		f.start("")
		f.write("k.conf", conf+confB)
		f.expect(vipA+" "+vipB, "")
		if log := f.log.String(); strings.Count(log, "k.conf:5: skipped") != 1 {
			f.Errorf("the log:\n%s", log)
		}
	})
}
