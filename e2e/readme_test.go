//go:build e2e

package e2e

import (
	"cmp"
	"regexp"
	"strings"
	"testing"

	"github.com/nomadvip/nomad-vip/e2e/lab"
	"github.com/nomadvip/nomad-vip/internal/vip"
)

// The scenario of the packages covers the README's first step.
func TestREADMEGetsAJobOntoTheVIP(t *testing.T) {
	readme := lab.File(t, "README.md")
	block := func(language string) string {
		return regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(readme)[1]
	}
	l := start(t, lab.Config{NoWatcher: true, Client: "client { enabled = true }\n" + block("hcl"), Keepalived: block("keepalived")})
	l.N1.Sh("nomad acl policy delete nomad-vip")

	_, steps, _ := strings.Cut(readme, "## Install")
	for _, command := range regexp.MustCompile(`(?m)^(?:   |\$ )((?:nomad|nomad-vip|consul) .*)$`).FindAllStringSubmatch(steps, -1) {
		if command[1] == "nomad-vip status" { // as a reader would have waited
			for _, h := range l.Clients {
				h.AwaitSteering("web", vip.SteeringFit)
			}
		}
		t.Log(command[1] + "\n" + l.N1.Sh("cd "+lab.Repo+" && "+command[1]))
	}
	l.AwaitServing(ingressPort, l.N2)
	l.Await("doctor to find nothing", func() error {
		r := l.N2.Try("nomad-vip doctor -json")
		return cmp.Or(lab.Contains(r.Stdout, `"findings": []`), lab.Equal(r.Code, 0))
	})
}
