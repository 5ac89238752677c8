//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

const (
	keepalivedNomadEnv = "/etc/keepalived/nomad.env"
	asKeepalivedScript = "setpriv --reuid keepalived_script --regid keepalived_script --clear-groups env -i "
)

// installKeepalivedCheck gives each client a shipped script and the user that runs it.
func installKeepalivedCheck(l *lab.Lab, script string) {
	for _, h := range l.Clients {
		// The hosts share the machine's /etc, so each gets its own copy of these files.
		h.Sh(`set -e
			(grep -v ^keepalived_script: /etc/passwd; echo keepalived_script:x:64999:64999::/:/bin/false) > /run/passwd
			(grep -v ^keepalived_script: /etc/group; echo keepalived_script:x:64999:) > /run/group
			mount --bind /run/passwd /etc/passwd
			mount --bind /run/group /etc/group
			chmod 600 ` + lab.KeepalivedConf + `
			install -m 755 ` + lab.Repo + `/examples/keepalived/` + script + ` /etc/keepalived/`)
	}
}

func startKeepalivedOnN1First(l *lab.Lab) {
	l.N1.StartKeepalived()
	l.AwaitHolder(l.N1)
	l.N2.StartKeepalived()
}

// vrrpStates returns the first letter of each state that the host has entered.
func vrrpStates(h *lab.Host) string {
	var states string
	for _, after := range strings.Split(h.Log("keepalived"), "(web) Entering ")[1:] {
		states += after[:min(1, len(after))]
	}
	return states
}

func awaitVRRPStates(l *lab.Lab, h *lab.Host, want string) {
	l.Await(h.Name+" to have been "+want, func() error { return lab.Equal(vrrpStates(h), want) })
}

func TestDrainMovesTheVIPAndTheJob(t *testing.T) {
	l := start(t, lab.Config{Secure: true, NoKeepalived: true, Keepalived: lab.File(t, "examples/keepalived/drain.conf")})
	installKeepalivedCheck(l, "check-eligible.sh")
	_, err := l.Nomad.ACLPolicies().Upsert(&nomad.ACLPolicy{Name: "eligible", Rules: l.File("jobs/eligible.policy.hcl")}, nil)
	l.Must(err)
	token, _, err := l.Nomad.ACLTokens().Create(&nomad.ACLToken{Type: "client", Policies: []string{"eligible"}}, nil)
	l.Must(err)
	for _, h := range l.Clients {
		env := slices.DeleteFunc(h.OperatorEnv(), func(v string) bool { return strings.Contains(v, "TOKEN") })
		h.Sh("install -m 640 -g keepalived_script /dev/null " + keepalivedNomadEnv)
		h.Write(keepalivedNomadEnv, strings.Join(append(env, "NOMAD_TOKEN="+token.SecretID), "\n"))
	}
	startKeepalivedOnN1First(l)
	l.Run("follow")
	l.AwaitServing(webPort, l.N1)
	// Nomad drains an allocation only once it is healthy. Were the watcher's stop to
	// land in the second after that, the drain would miss it and wait for its deadline.
	l.Await("the job to be healthy", func() error {
		deployment, _, err := l.Nomad.Jobs().LatestDeployment("web", nil)
		return cmp.Or(err, lab.Equal(deployment != nil && deployment.Status == nomad.DeploymentStatusSuccessful, true))
	})

	// A plain drain stops the node's watcher too, and the new holder's takes the key.
	l.N1.Sh("nomad node drain -enable -yes -detach -self")
	l.AwaitHolder(l.N2)
	l.AwaitKey("web", l.N2)
	l.AwaitServing(webPort, l.N2)
	l.AwaitRunning("nomad-vip", l.N2)
	l.N1.Sh("nomad node drain -disable -yes -self")
	l.AwaitRunning("nomad-vip", l.Clients...)
	l.Await("n1 to be a backup", func() error { return lab.Equal(strings.HasSuffix(vrrpStates(l.N1), "B"), true) })
	l.Must(lab.Equal(vrrpStates(l.N2), "BM"))

	watcher := l.N2.PID(lab.Watcher)
	l.N2.Sh("nomad node drain -enable -yes -detach -self -ignore-system")
	l.AwaitHolder(l.N1)
	l.AwaitClaims("web", l.N1)
	l.AwaitServing(webPort, l.N1)
	l.AwaitRunning("web", l.N1)
	l.MustCount("web", 3)
	l.Must(lab.Equal(l.N2.PID(lab.Watcher), watcher))

	// n2 is still drained, and passes whenever Nomad does not say so.
	check := asKeepalivedScript + "/etc/keepalived/check-eligible.sh"
	passes := func(script, why string) {
		l.Await("the check to pass for "+why, func() error {
			r := l.N2.Try(script)
			return cmp.Or(lab.Equal(r.Code, 0), lab.Contains(r.Stderr, "counted as eligible", why))
		})
	}
	l.Await("the check to fail", func() error { return lab.Equal(l.N2.Try(check).Code, 1) })
	held := vrrpStates(l.N1)
	l.Servers[0].Signal(lab.NomadAgent, syscall.SIGSTOP)
	passes("nomad-vip check -eligible", "deadline exceeded")
	l.Await("n2 to be a backup", func() error { return lab.Equal(strings.HasSuffix(vrrpStates(l.N2), "B"), true) })
	l.Servers[0].Signal(lab.NomadAgent, syscall.SIGCONT)
	passes("echo '\nNOMAD_TOKEN=99999999-9999-9999-9999-999999999999' >> "+keepalivedNomadEnv+"; "+check, "Nomad den")
	passes("echo '\"' > "+keepalivedNomadEnv+"; "+check, "Syntax error")
	passes("rm -f "+keepalivedNomadEnv+"; "+check, "nomad.env")
	l.N2.End(lab.NomadAgent, syscall.SIGKILL)
	passes("nomad-vip check -eligible", "connection refused")
	l.Must(lab.Equal(vrrpStates(l.N1), held))
	l.Must(lab.Equal(strings.Contains(l.N1.Log("keepalived")+l.N2.Log("keepalived"), token.SecretID), false))
}

func TestDeadProxyGivesTheVIPUp(t *testing.T) {
	l := start(t, lab.Config{NoConsul: true, NoKeepalived: true, Keepalived: lab.File(t, "examples/keepalived/workload.conf")})
	installKeepalivedCheck(l, "check-workload.sh")
	// Beside the other labs a start under exec can outlast the check's time to start.
	l.Submit(l.Example("standby", "driver=raw_exec"))
	for _, h := range l.Clients {
		h.AwaitTask("ingress", "gate", "running")
	}
	startKeepalivedOnN1First(l)
	l.AwaitServing(ingressPort, l.N1)

	// A frozen proxy, which Nomad sees no reason to restart. n2 has had no proxy
	// all along, and has stayed out of FAULT.
	l.N1.Signal(`^/usr/sbin/haproxy `, syscall.SIGSTOP)
	l.AwaitServing(ingressPort, l.N2)
	awaitVRRPStates(l, l.N1, "BMFB")
	awaitVRRPStates(l, l.N2, "BM")
	l.N1.AwaitTask("ingress", "gate", "running")

	// Dead everywhere: the VIP goes round, and each host gets its time to start.
	stopped := time.Now()
	l.N1.Sh("nomad job stop -detach ingress")
	awaitVRRPStates(l, l.N1, "BMFBM")
	awaitVRRPStates(l, l.N2, "BMFBM")
	if took, least := time.Since(stopped), 2*7*time.Second; took < least {
		t.Fatalf("the VIP went round two hosts in %s, want at least %s", took, least)
	}
	l.Run("standby")
	l.Await("a proxy to answer", func() error {
		name, err := l.Answer(lab.VIP, ingressPort)
		return cmp.Or(err, lab.Contains(fmt.Sprint(l.Clients), name))
	})
}
