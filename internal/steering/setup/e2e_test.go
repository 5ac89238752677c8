//go:build e2e

package setup

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

// sandbox starts keepalived on $1 in fresh namespaces, with a link that leads
// nowhere, and defines await, which waits for a line of its log. The files that
// it tracks do not exist yet, unless the commands in $2 make them.
const sandbox = `set -e
mount -t tmpfs tmpfs /run
hostname n2
mkdir -p ` + trackDir + `
ip link add eth0 type veth peer name eth1
ip address add 192.0.2.1/24 dev eth0
ip link set eth0 up
ip link set eth1 up
printf '%s' "$1" >/run/keepalived.conf
eval "$2"
: >/run/log
keepalived --dont-fork --log-console --log-detail --no-syslog --vrrp --use-file /run/keepalived.conf >>/run/log 2>&1 &
await() {
	timeout 20 sh -c 'until grep -q "$0" /run/log; do sleep 0.02; done' "$1" || { cat /run/log; echo "no line has: $1"; exit 1; }
}
await '(web) [Ee]ntering '
`

func inSandbox(t *testing.T, conf, before, after string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c", sandbox+after, "sh", conf, before)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v (this needs root, unshare, ip and keepalived):\n%s\n%s", err, out, conf)
	}
}

func example(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../../examples/keepalived/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// steer writes each value that the plugin does, and awaits its effect.
func steer(priority, weight int) string {
	var script strings.Builder
	for _, step := range []struct{ value, from, to int }{{1, priority, priority + weight}, {2, priority + weight, 254}, {-1, 254, max(priority-weight, 1)}} {
		fmt.Fprintf(&script, "echo %d >%s; await '(web) Changing effective priority from %d to %d$'\n", step.value, webFile, step.from, step.to)
	}
	fmt.Fprintf(&script, "! grep 'Entering FAULT' /run/log || exit 1\necho -254 >%s; await '(web) Entering FAULT'\n", webFile)
	return script.String()
}

func TestKeepalivedIsSteeredAfterPasting(t *testing.T) {
	for _, c := range setUps {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			pasted := paste(c.conf.String(), check(c.conf.read(t), trackDir, c.peers...))
			instance := parse(t, pasted)[0]
			weight, _ := Weight(instance, webFile)
			inSandbox(t, pasted, "", steer(instance.Priority, weight))
		})
	}
}

func TestKeepalivedIsSteeredWithTheExample(t *testing.T) {
	inSandbox(t, example(t, "steering.conf"), "", steer(100, 150))
}

func TestMaintenanceOutlastsARestartOfKeepalived(t *testing.T) {
	inSandbox(t, example(t, "keepalived.conf"), "echo 1 >/run/web.maintenance",
		"await 'FAULT'; grep 1 /run/web.maintenance; echo 0 >/run/web.maintenance; await 'Entering BACKUP'")
}
