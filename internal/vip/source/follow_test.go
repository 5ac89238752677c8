package source

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomadvip/nomad-vip/internal/latest"
	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/kernel"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

// following is a Source that follows k.conf on a fake clock.
type following struct {
	*testing.T
	declared latest.Value[vip.Declaration]
	log      strings.Builder
	source   *Source
	loads    atomic.Int32 // of keepalived; at 0 none runs
}

// follow runs scenario in an empty directory.
func follow(t *testing.T, scenario func(*following)) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) { scenario(&following{T: t}) })
}

func (f *following) start(earlier string, listed ...string) {
	f.resume(f.Context(), vip.Declaration{VIPs: viptest.MustParse(earlier)}, listed...)
}

func (f *following) resume(ctx context.Context, earlier vip.Declaration, listed ...string) {
	source := mustSource(f.T, Settings{KeepalivedConf: "k.conf", VIPs: listed})
	source.sockets = func(string) (string, error) { return strings.Repeat("1", int(f.loads.Load())), nil }
	source.copies = func() []kernel.ConfigCopy {
		info, err := os.Stat("copy")
		if err != nil {
			return nil
		}
		return []kernel.ConfigCopy{{Process: "/proc/self", Path: "copy", Written: info.ModTime()}}
	}
	f.source = source
	go source.Follow(ctx, earlier, &f.declared, hclog.New(&hclog.LoggerOptions{Output: &f.log}))
	synctest.Wait()
}

// reload starts keepalived, or reloads it.
func (f *following) reload() { f.loads.Add(1) }

func (f *following) write(path, text string) { viptest.WriteFile(f.T, path, text) }

func (f *following) must(errs ...error) {
	f.Helper()
	if err := errors.Join(errs...); err != nil {
		f.Fatal(err)
	}
}

// expect gives an edit two seconds to count.
func (f *following) expect(vips, problem string) *vip.Declaration {
	f.Helper()
	time.Sleep(2 * time.Second)
	synctest.Wait()
	d, _ := f.declared.Get()
	if viptest.Specs(d.VIPs) != vips || !strings.Contains(d.Problem, problem) || problem == "" && d.Problem != "" {
		f.Fatalf("got %s with problem %q, want %s with %q", viptest.Specs(d.VIPs), d.Problem, vips, problem)
	}
	return d
}

const vipA, vipB = "a=192.0.2.1@eth0!", "b=192.0.2.2@eth0!"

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
		f.expect(vipA+" b=192.0.2.22@eth0!", "")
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

func TestAnEditCountsOnceKeepalivedHasLoadedIt(t *testing.T) {
	follow(t, func(f *following) {
		f.write("k.conf", confA)
		f.reload()
		f.start("")
		f.write("k.conf", confB)
		f.expect(vipA, "")
		f.write("k.conf", "}")
		f.expect(vipA, "k.conf:1: ")
		f.write("k.conf", confB)
		f.expect(vipA, "")
		f.reload()
		if d := f.expect(vipB, ""); d.LoadedBy != "11" {
			f.Errorf("it is loaded by %q", d.LoadedBy)
		}
	})
}

func TestAFileThatWasUnreadableAtTheReloadCountsOnceItIsMended(t *testing.T) {
	follow(t, func(f *following) {
		f.write("k.conf", confA)
		f.reload()
		f.start("")
		f.write("k.conf", "}")
		f.reload()
		f.expect(vipA, "k.conf:1: ")
		f.write("k.conf", confB)
		f.expect(vipB, "")
	})
}

func TestASuccessorKeepsWhatKeepalivedRuns(t *testing.T) {
	for name, c := range map[string]struct {
		reload bool
		listed []string
		want   string
	}{
		"with the edit not loaded": {want: vipA},
		"after a reload":           {reload: true, want: vipB},
		"with other settings":      {listed: []string{"x=::1"}, want: "x=::1 " + vipB},
	} {
		t.Run(name, func(t *testing.T) {
			follow(t, func(f *following) {
				f.write("k.conf", confA)
				f.reload()
				ctx, stop := context.WithCancel(f.Context())
				f.resume(ctx, vip.Declaration{})
				earlier := f.expect(vipA, "")
				stop()
				f.write("k.conf", confB)
				if c.reload {
					f.reload()
				}
				f.resume(f.Context(), *earlier, c.listed...)
				f.expect(c.want, "")
			})
		})
	}
}

func TestARenamedVIPKeepsItsFormerNames(t *testing.T) {
	for history, want := range map[string]string{
		"a=::1 | b=::1":                                  "b<a",
		"a=::1 | b=::1,::2 | b=::2 | c=::2":              "c<b<a",
		"a=::1 | b=::1 | a=::1":                          "a<b",
		"a=::1 | b=::1 | b=::1 a=::2":                    "b a",
		"a=::1 | b=::2":                                  "b",
		"a=::1 b=::2 | b=::1,::2":                        "b",
		"a=fe80::1@eth0 | x=fe80::1@eth1 y=fe80::1@eth0": "x y<a",
	} {
		var vips []vip.VIP
		for set := range strings.SplitSeq(history, "|") {
			vips = withFormerNames(viptest.MustParse(set), vips)
		}
		var got []string
		for _, v := range vips {
			got = append(got, strings.Join(append([]string{v.Name}, v.FormerNames...), "<"))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %s", history, got, want)
		}
	}
}

func TestOnlyAnEditOfItsAddressesCastsDoubtOnAVIP(t *testing.T) {
	follow(t, func(f *following) {
		f.write("k.conf", confA+confB)
		f.reload()
		f.start("")
		vips := f.expect(vipA+" "+vipB, "").VIPs
		expect := func(a, b bool) {
			f.Helper()
			if gotA, gotB := f.source.Doubts(vips[0]), f.source.Doubts(vips[1]); gotA != a || gotB != b {
				f.Errorf("got %t and %t", gotA, gotB)
			}
		}
		expect(false, false)
		f.write("k.conf", instance("renamed", "eth0", "192.0.2.1")+instance("b", "eth0", "192.0.2.22"))
		expect(true, true) // until the edit has been read
		f.expect(vipA+" "+vipB, "")
		expect(false, true)
	})
}

func TestKeepalivedsCopySaysWhatIsLoaded(t *testing.T) {
	for name, c := range map[string]struct{ copy, want string }{
		"a copy":                      {"# k.conf\n" + confA + "!\n", vipA},
		"a copy of another file":      {"# other.conf\n" + confA + "!\n", vipB},
		"a copy that is half written": {"# k.conf\n" + confA, vipB},
	} {
		t.Run(name, func(t *testing.T) {
			follow(t, func(f *following) {
				f.write("copy", c.copy)
				f.write("k.conf", confB)
				f.reload()
				f.start("")
				f.expect(c.want, "")
				f.loads.Store(0) // the VRRP process dies, or its link goes
				f.expect(c.want, "")
				f.loads.Store(2)
				f.expect(c.want, "")
				f.loads.Store(0)
				f.expect(c.want, "")
				f.must(os.Remove("copy")) // keepalived exits
				f.expect(vipB, "")
			})
		})
	}
}

func TestAnEditedPrefixLengthCountsOnlyOnceItIsLoaded(t *testing.T) {
	follow(t, func(f *following) {
		expect := func(prefix string, doubted bool) {
			f.Helper()
			if v := f.expect(vipA, "").VIPs[0]; vip.JoinAddresses(v.Prefixes) != prefix || f.source.Doubts(v) != doubted {
				f.Fatalf("got %v, doubted: %t", v.Prefixes, f.source.Doubts(v))
			}
		}
		f.write("k.conf", confA)
		f.reload()
		f.start("")
		expect("192.0.2.1/32", false)
		f.write("k.conf", instance("a", "eth0", "192.0.2.1/24"))
		expect("192.0.2.1/32", true)
		f.loads.Store(0) // killed, it leaves the /32 behind
		expect("192.0.2.1/32", true)
		f.loads.Store(2)
		expect("192.0.2.1/24", false)
	})
}
