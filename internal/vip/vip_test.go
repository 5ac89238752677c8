package vip

import (
	"flag"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// The command line, parsed later, can still choose others.
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
	os.Exit(m.Run())
}

// specs writes VIPs as Parse reads them, with a ! after those that require keepalived.
func specs(vips []VIP) string {
	var out []string
	for _, v := range vips {
		spec := strings.TrimSuffix(v.Name+"="+JoinAddresses(v.Addresses)+"@"+v.Interface, "@")
		if v.RequireKeepalived {
			spec += "!"
		}
		out = append(out, spec)
	}
	return strings.Join(out, " ")
}

// mustParse undoes specs.
func mustParse(text string) []VIP {
	var vips []VIP
	for spec := range strings.FieldsSeq(text) {
		spec, required := strings.CutSuffix(spec, "!")
		v, err := Parse([]string{spec}, required)
		if err != nil {
			panic(err)
		}
		vips = append(vips, v...)
	}
	return vips
}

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
		if vips, err := Parse([]string{spec}, false); err != nil || specs(vips) != want {
			t.Errorf("%q: got %s, %v; want %s", spec, specs(vips), err, want)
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
		strings.Repeat("|", maxVIPs):            "4097 VIPs are declared: the limit is 4096",
	} {
		_, err := Parse(strings.Split(text, "|"), false)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "\n") || len(got) > 400 {
			t.Errorf("%.60q: got %.500s, want one short line with %s", text, got, want)
		}
	}
}

func TestAnyNameBecomesOneThatNomadCanInterpolate(t *testing.T) {
	identifier := regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]*$`)
	rapid.Check(t, func(t *rapid.T) {
		name := CleanName(rapid.String().Draw(t, "written"))
		if !identifier.MatchString(name) || CleanName(name) != name {
			t.Fatalf("it became %q, and then %q", name, CleanName(name))
		}
	})
}

// anyVIPs draws VIPs sorted by name, with any address that keepalived may have.
func anyVIPs(t *rapid.T) []VIP {
	ip := rapid.Map(rapid.SampledFrom([]string{"192.0.2.1", "2001:db8::1", "fe80::1", "0.0.0.0", "239.1.1.1"}), netip.MustParseAddr)
	var vips []VIP
	for _, name := range []string{"A", "_held", "a", "a-b", "a_b", "addresses"} {
		if rapid.Bool().Draw(t, name) {
			vips = append(vips, VIP{
				Name:              name,
				Addresses:         rapid.SliceOfNDistinct(ip, 1, 3, rapid.ID).Draw(t, "addresses"),
				Interface:         rapid.SampledFrom([]string{"", "eth0.10"}).Draw(t, "interface"),
				RequireKeepalived: rapid.Bool().Draw(t, "required"),
			})
		}
	}
	return vips
}
