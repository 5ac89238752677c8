//go:build e2e

package e2e

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// usualConf is keepalived.conf as most hosts have it.
const usualConf = `vrrp_instance VI_1 {
    @n1 state MASTER
    @n1 priority 101
    @n2 state BACKUP
    @n2 priority 100
    interface eth0
    virtual_router_id 51
    advert_int 1
    authentication {
        auth_type PASS
        auth_pass 1111
    }
    virtual_ipaddress {
        192.0.2.100
    }
}
`

var codeBlock = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")

// readmeSteps returns the numbered steps under one of the README's headings. The last has all that follows it.
func readmeSteps(t *testing.T, heading string) []string {
	_, section, _ := strings.Cut(lab.File(t, "README.md"), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	steps := regexp.MustCompile(`(?m)^\d\. `).Split(section, -1)[1:]
	if len(steps) != 3 {
		t.Fatalf("%q has %d steps", heading, len(steps))
	}
	return steps
}

// doStep does what a step says, on each host or on n1. The scenario of the packages covers `make install`.
func doStep(t *testing.T, l *lab.Lab, step string) {
	hosts := []*lab.Host{l.N1}
	if strings.HasPrefix(step, "On each host") {
		hosts = l.Clients
	}
	inTheLab := strings.NewReplacer("sudo ", "", "/etc/nomad.d", lab.NomadDir, "examples/", lab.Repo+"/examples/", "jobs/", lab.Repo+"/jobs/")
	for _, block := range codeBlock.FindAllStringSubmatch(step, -1) {
		if block[1] == "hcl" {
			l.N1.Write("/tmp/"+regexp.MustCompile("Save this as `(.*)`").FindStringSubmatch(step)[1], block[2])
		}
		for line := range strings.Lines(block[2]) {
			command, prompted := strings.CutPrefix(strings.TrimSpace(inTheLab.Replace(line)), "$ ")
			switch {
			case block[1] != "sh" && !prompted, command == "":
			case command == "make build && make install":
				for _, h := range hosts {
					h.Sh("ln -s " + lab.Binary + " " + lab.PluginDir)
				}
			case command == "systemctl restart nomad":
				restartForPlugins(l, hosts...)
			default:
				for _, h := range hosts {
					t.Log(command + "\n" + h.Sh("cd /tmp && "+command))
				}
			}
		}
	}
}

func startREADME(t *testing.T, conf string) *lab.Lab {
	l := start(t, lab.Config{NoWatcher: true, Client: clientWithoutPlugin, Keepalived: conf})
	l.N1.Sh("nomad acl policy delete nomad-vip")
	return l
}

func awaitAnswerAndNoFinding(l *lab.Lab, holder *lab.Host, port string) {
	l.AwaitHolder(holder)
	l.Await("httpd to answer on the VIP", func() error {
		status, _, err := l.Switch.Get("http://" + lab.VIP + ":" + port)
		return cmp.Or(err, lab.Equal(status, http.StatusNotFound))
	})
	for _, h := range l.Clients {
		awaitDoctor(l, h, 0)
	}
}

func TestREADMERunsAJobWhereTheVIPIs(t *testing.T) {
	l := startREADME(t, usualConf)
	for _, step := range readmeSteps(t, "Run a job where the VIP is") {
		doStep(t, l, step)
	}
	awaitAnswerAndNoFinding(l, l.N1, "8080")
	l.N1.Sh("kill $(cat /run/keepalived.pid)")
	l.AwaitRunning("web", l.N2)
	l.N1.Sh("sed -i 's/@n1 state MASTER/nopreempt/' " + lab.KeepalivedConf)
	l.N1.StartKeepalived()
	l.AwaitKey("VI_1", l.N2)
	awaitAnswerAndNoFinding(l, l.N2, "8080")
}

func TestREADMETakesOverInMilliseconds(t *testing.T) {
	steps := readmeSteps(t, "Take over in milliseconds")
	conf := codeBlock.FindStringSubmatch(steps[1])[2]
	l := startREADME(t, conf)
	for _, step := range slices.Concat(readmeSteps(t, "Run a job where the VIP is")[:2], steps[:1]) {
		doStep(t, l, step)
	}
	job, commands, _ := strings.Cut(steps[2], "```console")
	doStep(t, l, job)
	for _, h := range l.Clients {
		h.AwaitSteering("VI_1", vip.SteeringFit)
	}
	from := l.Holder()
	doStep(t, l, "```console"+commands)
	to := l.Clients[1-slices.Index(l.Clients, from)]
	awaitAnswerAndNoFinding(l, to, "8081")
	l.Must(lab.Contains(strings.Join(strings.Fields(to.Sh("nomad-vip history")), " "), "VI_1 "+from.Name+" "+to.Name+" request"))
}
