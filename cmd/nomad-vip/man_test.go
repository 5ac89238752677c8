package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var writeMan = flag.Bool("write-man", false, "rewrite the man page")

// manPage returns the text of -help as roff.
func manPage() string {
	var page strings.Builder
	// A line of text starts with \&, in case its first character is one of roff's.
	escape := strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n", "\n.br\n\\&").Replace
	page.WriteString(".\\\" Made by `make man` from the text of -help.\n.TH NOMAD-VIP 1\n.SH NAME\nnomad\\-vip \\- run Nomad workloads where keepalived has put a virtual IP\n")
	fmt.Fprintf(&page, ".SH SYNOPSIS\n.B nomad\\-vip\nCOMMAND [flags] [arguments]\n.SH DESCRIPTION\n\\&%s\n.SH COMMANDS\n", escape(strings.TrimSpace(epilogue)))
	for _, c := range commands {
		fmt.Fprintf(&page, ".SS %s\n\\&%s\n", escape(strings.TrimSpace(c.name+" "+c.arguments)), escape(c.summary))
		flags, _ := c.flags()
		flags.VisitAll(func(f *flag.Flag) {
			value, usage := flag.UnquoteUsage(f)
			if f.DefValue != "" && f.DefValue != "false" {
				usage += fmt.Sprintf(" (default %q)", f.DefValue)
			}
			fmt.Fprintf(&page, ".TP\n\\fB\\-%s\\fR \\fI%s\\fR\n\\&%s\n", escape(f.Name), escape(value), escape(usage))
		})
	}
	page.WriteString(".SH EXIT STATUS\n0 if all is well, 1 if the command could not run, and 2 if it found a problem.\n" +
		".SH SEE ALSO\n.BR keepalived.conf (5),\nand the manual in share/nomad\\-vip, which is under /usr/local by default.\n")
	return page.String()
}

func TestTheManPageIsCurrent(t *testing.T) {
	const path = "../../packaging/nomad-vip.1"
	for _, name := range []string{"NOMAD_ADDR", "CONSUL_HTTP_ADDR"} {
		t.Setenv(name, "")
	}
	if *writeMan {
		if err := os.WriteFile(path, []byte(manPage()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != manPage() {
		t.Errorf("%s differs from -help: run make man (read error: %v)", path, err)
	}
}
