package keepalived

import (
	"fmt"
	"strings"
	"testing"
)

// chain repeats format, whose arguments are a number and the next one.
func chain(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i, i+1)
	}
	return text.String()
}

func linkedFiles(count int, format string) tree {
	files := tree{fmt.Sprint(count): ""}
	for i := range count {
		files[fmt.Sprint(i)] = fmt.Sprintf(format, i+1)
	}
	return files
}

// pastLimits returns configs that each pass a limit, and would otherwise take long or much memory.
func pastLimits() []form {
	const forever = "~SEQ(n,999999999999) "
	return []form{
		{name: "size", conf: strings.Repeat("#", maxBytes+1), want: "8 MiB"},
		{name: "total size", conf: strings.Repeat("include a\n", 9), files: tree{"a": strings.Repeat(strings.Repeat("#", 1000)+"\n", 1000)}, want: "8 MiB"},
		{name: "include depth", conf: "include 0", files: linkedFiles(40, "include %d"), want: "nested includes"},
		{name: "include fan-out", conf: "include 0", files: linkedFiles(20, "include {%[1]d,%[1]d,%[1]d}"), want: "8192 files"},
		{name: "brace bomb", conf: "include " + strings.Repeat("{a,b}", 200), want: "alternatives"},
		{name: "missing files", conf: forever + "include x$n", want: "directory entries"},
		{name: "wildcard bomb", conf: "include " + strings.Repeat("*/../", 40) + "x", files: tree{"a/x": "", "b/x": ""}, want: "directory entries"},
		{name: "self-reference", conf: "$A=$A\n$A", want: "expands past"},
		{name: "growing line", conf: "$A=$A $A\n$A", want: "bytes in a line"},
		{name: "billion empty laughs", conf: chain(60, "$V%[1]d=${V%[2]d}${V%[2]d}\n") + "$V60=\n$V0", want: "expands past"},
		{name: "billion lines", conf: chain(40, "$V%[1]d=$V%[2]d \\\n$V%[2]d\n") + "$V40=x\n$V0", want: "expands past"},
		{name: "recursive lines", conf: "$A=$A \\\nx\n$A", want: "nested loops"},
		{name: "nested sequences", conf: strings.Repeat("~SEQ(n,99) ", 10), want: "expands past"},
		{name: "many words", conf: forever + strings.Repeat("x ", 490), want: "expands past"},
		{name: "many braces", conf: forever + "{", want: "expands past"},
		{name: "many bad addresses", conf: vrrp("a", vips(forever+"x")), want: "expands past"},
		{name: "many lines", conf: a1 + strings.Repeat("x\n", 1<<20), want: "too many lines"},
		{name: "one variable too many", conf: a1 + chain(maxVariables+1, "$V%d=%d\n"), want: "16384 variables"},
		{name: "track files", conf: forever + "track_file f$n { file x }", want: "4096 track files"},
		{name: "tracked files", conf: "~SEQ(n,99) track_file f$n { file x }\n" + vrrp("a", block("track_file", "~SEQ(n,99) f$n")), want: "64 tracked files"},
		{name: "tracked interfaces", conf: vrrp("a", block("track_interface", forever+"eth$n")), want: "65536 tracked interfaces"},
		{name: "processes", conf: forever + "vrrp_track_process p$n { weight 1 }", want: "4096 tracked processes"},
		{name: "variables", conf: forever + "$V${n}=x", want: "16384 variables"},
		{name: "instances", conf: forever + "vrrp_instance i$n { }", want: "4096 instances"},
		{name: "addresses", conf: vrrp("a", vips(forever+"192.0.2.1")), want: "65536 addresses"},
		{name: "scripts", conf: forever + "vrrp_script s$n { script x }", want: "4096 scripts"},
		{name: "tracked", conf: "~SEQ(n,99) vrrp_script s$n { script x }\n" + tracking("a", "192.0.2.1", "~SEQ(n,99) s$n"), want: "64 tracked"},
		{name: "groups", conf: forever + "vrrp_sync_group g$n { }", want: "4096 sync groups"},
		{name: "members", conf: block("vrrp_sync_group g", block("group", forever+"a")), want: "65536 members"},
	}
}

func TestLimits(t *testing.T) {
	for _, f := range pastLimits() {
		t.Run(f.name, func(t *testing.T) {
			_, _, err := Read(f.files.write(t, f.conf), "n1")
			if err == nil || !strings.Contains(err.Error(), f.want) {
				t.Fatalf("got error %v, want %q", err, f.want)
			}
			checkMessage(t, err.Error())
		})
	}
}

func BenchmarkRefusal(b *testing.B) {
	for _, f := range pastLimits() {
		b.Run(f.name, func(b *testing.B) {
			file := f.files.write(b, f.conf)
			b.ReportAllocs()
			for b.Loop() {
				if _, _, err := Read(file, "n1"); err == nil {
					b.Fatal("it was read")
				}
			}
		})
	}
}

func manyInstances(count int) memoryFiles {
	return tree{}.inMemory(chain(count, block("vrrp_instance i%[1]d", "interface eth0", "priority 100",
		block("authentication", "auth_type PASS", "auth_pass "+secret), vips("2001:db8::%[2]x/64 dev eth0"))))
}

func TestMaxInstancesAreRead(t *testing.T) {
	config, _, err := read(manyInstances(maxInstances), mainFile, "n1")
	if err != nil || len(config.Instances) != maxInstances {
		t.Errorf("got %d instances, %v", len(config.Instances), err)
	}
}

func TestMaxVariablesAreRead(t *testing.T) {
	_, _, err := read(tree{}.inMemory(a1+chain(maxVariables, "$V%d=%d\n")), mainFile, "n1")
	must(t, err)
}

func BenchmarkRead256Instances(b *testing.B) {
	files := manyInstances(256)
	for b.Loop() {
		if _, _, err := read(files, mainFile, "n1"); err != nil {
			b.Fatal(err)
		}
	}
}
