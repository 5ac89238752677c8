//go:build e2e

package keepalived

import (
	"bufio"
	"context"
	"fmt"
	"net/netip"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// sandbox runs in fresh namespaces, in the directory of the configuration. The
// new /tmp may hide that directory, in which case it is copied back in. The
// links stay down, so keepalived sends nothing.
const sandbox = `set -e
dir=$PWD
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /tmp
[ -d "$dir" ] || { mkdir -p "$dir"; cp -a . "$dir"; }
hostname n1.example.com
ip link add eth0 type veth peer name eth1
exec keepalived --dont-fork --log-console --no-syslog --vrrp --dump-conf --use-file "$dir/keepalived.conf"`

// runKeepalived returns keepalived's log, and whether it got as far as its dump.
func runKeepalived(t *testing.T, file string) (log []string, dumped bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, "unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", sandbox)
	cmd.Dir = filepath.Dir(file)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	stderr, err := cmd.StderrPipe()
	must(t, err)
	must(t, cmd.Start())

	for lines := bufio.NewScanner(stderr); !dumped && lines.Scan(); {
		log = append(log, timestamp.ReplaceAllString(lines.Text(), ""))
		dumped = strings.Contains(lines.Text(), "< Interfaces >") || strings.Contains(lines.Text(), "no configuration to run")
	}
	late := ctx.Err()
	cancel()
	_ = cmd.Wait() // it was killed, or refused the configuration
	if all := strings.Join(log, "\n"); late != nil || !strings.Contains(all, "Starting Keepalived") {
		t.Fatalf("keepalived did not run to an end (this needs root, unshare, ip and keepalived):\n%s", all)
	}
	return log, dumped
}

var (
	timestamp  = regexp.MustCompile(`^.*?\d\d:\d\d:\d\d \d{4}: `)
	trackedRow = regexp.MustCompile(`^ {5}(.*), weight (-?\d+)( reverse)?`)
)

// parseDump returns the instances that have an address, without positions or commands.
func parseDump(log []string) []Instance {
	var (
		instances                []Instance
		section, tracked, within string
	)
	for _, row := range log {
		key, value, _ := strings.Cut(strings.TrimSpace(row), " = ")
		nested := strings.HasPrefix(row, "     ")
		switch {
		case strings.HasPrefix(row, "------<"):
			section = strings.Trim(row, "-<> ")
		case !strings.HasPrefix(row, " "):
			continue // the parent process logs in between
		case section == "VRRP Topology" && key == "VRRP Instance":
			instances = append(instances, Instance{Name: value})
		case section == "VRRP Topology" && key == "Interface":
			words := strings.Fields(value) // with a VMAC, "vrrp.1, vmac on eth0, xmit…"
			instances[len(instances)-1].Interface = strings.TrimSuffix(words[min(len(words)-1, 3)], ",")
		case nested && strings.HasPrefix(within, "Virtual IP"):
			text, _ := cutAny(key, "/ ")
			in := &instances[len(instances)-1]
			if addr := netip.MustParseAddr(text); !slices.Contains(in.Addresses, addr) {
				in.Addresses = append(in.Addresses, addr)
			}
		case section == "VRRP Topology" && key == "Priority":
			instances[len(instances)-1].Priority, _ = strconv.Atoi(value)
		case key == "VRRP Script", key == "Track file":
			tracked = value
		case (section == "VRRP Scripts" || section == "VRRP Track files") && trackedRow.MatchString(row):
			match := trackedRow.FindStringSubmatch(row)
			weight, _ := strconv.Atoi(match[2])
			in := &instances[slices.IndexFunc(instances, func(in Instance) bool { return in.Name == match[1] })]
			if section == "VRRP Scripts" {
				in.Scripts = append(in.Scripts, Script{Name: tracked, Weight: weight})
			} else {
				in.TrackFiles = append(in.TrackFiles, TrackFile{Name: tracked, Weight: weight, Reverse: match[3] != ""})
			}
		}
		if !nested {
			within = key
		}
	}
	return slices.DeleteFunc(instances, func(in Instance) bool { return len(in.Addresses) == 0 })
}

func describe(instances []Instance) string {
	var details []string
	for _, in := range instances {
		slices.SortFunc(in.Scripts, func(a, b Script) int { return strings.Compare(a.Name, b.Name) })
		details = append(details, in.Interface+" at "+election(in))
	}
	return fmt.Sprint(summary(instances), " on ", details)
}

func compareWithKeepalived(t *testing.T, file string) {
	t.Helper()
	log, dumped := runKeepalived(t, file)
	if !dumped {
		t.Fatalf("keepalived refused the configuration:\n%s", strings.Join(log, "\n"))
	}
	config, _, err := Read(file, "n1")
	must(t, err)
	if got, want := describe(config.Instances), describe(parseDump(log)); got != want {
		t.Errorf("\nRead:       %s\nkeepalived: %s", got, want)
	}
}

func TestKeepalivedAgreesOnCases(t *testing.T) {
	for _, file := range cases(t) {
		t.Run(filepath.Base(filepath.Dir(file)), func(t *testing.T) {
			t.Parallel()
			compareWithKeepalived(t, file)
		})
	}
}

func TestKeepalivedAgreesOnForms(t *testing.T) {
	for _, f := range slices.Concat(allForms(), electionForms) {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			compareWithKeepalived(t, f.files.write(t, f.conf))
		})
	}
}

func TestKeepalivedAgreesOnRefusedIncludes(t *testing.T) {
	for _, f := range refusedIncludes {
		t.Run(f.name, func(t *testing.T) {
			t.Parallel()
			if _, dumped := runKeepalived(t, f.files.write(t, f.conf)); dumped {
				t.Error("keepalived started")
			}
		})
	}
}

func TestKeepalivedAgreesOnGeneratedConfigs(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			conf, files := generate(seed)
			t.Logf("%s\n%q", conf, files)
			compareWithKeepalived(t, files.write(t, conf))
		})
	}
}
