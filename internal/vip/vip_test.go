package vip_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/nomadvip/nomad-vip/internal/vip"
	"github.com/nomadvip/nomad-vip/internal/vip/viptest"
)

func TestMain(m *testing.M) { viptest.Main(m) }

func TestParse(t *testing.T) {
	for spec, want := range map[string]string{
		"web=192.0.2.100":                         "web=192.0.2.100",
		"db=192.0.2.101,2001:db8::101@eth1":       "db=192.0.2.101,2001:db8::101@eth1",
		"192.0.2.100":                             "_192_0_2_100=192.0.2.100",
		"2001:DB8:0::1/64@eth0.10":                "_2001_db8__1=2001:db8::1@eth0.10",
		"web=192.0.2.100/24,192.0.2.100/32":       "web=192.0.2.100",
		"web=::ffff:192.0.2.100":                  "web=192.0.2.100",
		" web = 192.0.2.100 ,\tfe80::1 @ lo \r\n": "web=192.0.2.100,fe80::1@lo",
		"web\u00a0=\u00a0192.0.2.100":             "web=192.0.2.100",
		"My VIP.é=192.0.2.100":                    "My_VIP__=192.0.2.100",
		"a,b=192.0.2.100":                         "a_b=192.0.2.100",
		"held=192.0.2.100":                        "_held=192.0.2.100",
		"Held=192.0.2.100":                        "Held=192.0.2.100",
		"-a=192.0.2.100":                          "_-a=192.0.2.100",
	} {
		if vips, err := vip.Parse([]string{spec}, false); err != nil || viptest.Specs(vips) != want {
			t.Errorf("%q: got %s, %v; want %s", spec, viptest.Specs(vips), err, want)
		}
	}
}

func TestParseNamesTheValueAndTheFix(t *testing.T) {
	// A bar separates the VIPs of a case.
	for text, want := range map[string]string{
		"":                                      `"" is not an IP address: write [NAME=]ADDR`,
		"web=192.0.2.300":                       `VIP "web=192.0.2.300": "192.0.2.300" is not an IP address: write [NAME=]ADDR`,
		"web=192.0.2.010":                       `"192.0.2.010" is not an IP address`,
		"web=192.0.2.100/33":                    `"192.0.2.100/33" is not an IP address`,
		"web=192.0.2.100:80":                    `"192.0.2.100:80" is not an IP address`,
		"web=192.0.2.100 dev eth0":              `"192.0.2.100 dev eth0" is not an IP address`,
		"web=192.0.2.100,":                      `"" is not an IP address`,
		"web=vip.example.com":                   `"vip.example.com" is not an IP address`,
		"web=\x1b[2J\n1":                        `"\x1b[2J\n1" is not an IP address`,
		"web=192.0.2.100,db=192.0.2.101":        `"db=192.0.2.101" is not an IP address`,
		"192.0.2.100,db=192.0.2.101":            "there is an address before the =: give each VIP by itself",
		"=192.0.2.100":                          "there is no name before the =",
		"web=fe80::1%eth0":                      "name the link with @INTERFACE",
		"web=0.0.0.0":                           "no host can hold 0.0.0.0",
		"web=224.0.0.18":                        "no host can hold 224.0.0.18",
		"web=192.0.2.100@":                      `"" is not an interface name`,
		"web=192.0.2.100@eth0:1":                `"eth0:1" is not an interface name: write one that ` + "`ip link` lists",
		"web=192.0.2.100|web=192.0.2.101":       `"web" is used twice: rename one`,
		"a.b=192.0.2.100|a b=192.0.2.101":       `"a.b" and "a b" both become "a_b": rename one`,
		"a=192.0.2.100|b=::1,192.0.2.100/24":    `192.0.2.100 is in both VIP "a" and VIP "b": keep it in one`,
		strings.Repeat("n", 1<<16) + "=1.2.3.4": "longer than 128 characters: shorten it",
		strings.Repeat("1", 1<<16):              "is not an IP address",
		strings.Repeat("|", 4096):               "4097 VIPs are declared: the limit is 4096",
	} {
		_, err := vip.Parse(strings.Split(text, "|"), false)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "\n") || len(got) > 400 {
			t.Errorf("%.60q: got %.500s, want one short line with %s", text, got, want)
		}
	}
}

func TestAnyNameBecomesOneThatNomadCanInterpolate(t *testing.T) {
	identifier := regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]*$`)
	rapid.Check(t, func(t *rapid.T) {
		name := vip.CleanName(rapid.String().Draw(t, "written"))
		if !identifier.MatchString(name) || vip.CleanName(name) != name {
			t.Fatalf("it became %q, and then %q", name, vip.CleanName(name))
		}
	})
}

func TestUndeclaredListsTheNamesOnOneLine(t *testing.T) {
	var many string
	for i := range 256 {
		many += fmt.Sprintf(" v%d=192.0.2.%[1]d", i)
	}
	for vips, want := range map[string]string{
		"":                        `VIP "w\neb" is not declared: no VIP is declared`,
		"a=192.0.2.1 b=192.0.2.2": "the declared names are a, b",
		many:                      "v14, v15 and 240 more",
	} {
		if got := viptest.Reading(viptest.MustParse(vips)).Undeclared("w\neb").Error(); !strings.HasSuffix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
