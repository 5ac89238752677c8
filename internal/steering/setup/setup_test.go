package setup

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nomadvip/nomad-vip/internal/keepalived"
)

const (
	trackDir = "/run/nomad-vip/track"
	webFile  = trackDir + "/web"
)

// conf is a keepalived.conf in the parts that a Change points to.
type conf struct{ above, instance, group string }

func (c conf) String() string {
	text := c.above + "\n" + instanceText("web", 51, c.instance)
	if c.group != "" {
		text += instanceText("db", 52, "") + groupText(c.group)
	}
	return text
}

func instanceText(name string, id int, body string) string {
	return fmt.Sprintf("vrrp_instance %s {\ninterface eth0\nvirtual_router_id %d\nvirtual_ipaddress { 192.0.2.%[2]d }\n%s\n} # %[1]s\n", name, id, body)
}

func groupText(body string) string { return "vrrp_sync_group both {\n" + body + "\n} # both\n" }

func (c conf) read(t *testing.T) keepalived.Instance { return parse(t, c.String())[0] }

func parse(t *testing.T, text string) []keepalived.Instance {
	t.Helper()
	file := filepath.Join(t.TempDir(), "keepalived.conf")
	if err := os.WriteFile(file, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	config, _, err := keepalived.Read(file, "n1")
	if err != nil {
		t.Fatal(err)
	}
	return config.Instances
}

// check is Check for the VIP web on n1, with peers that have reported only these priorities.
func check(instance keepalived.Instance, dir string, priorities ...int) []Change {
	var peers []Host
	for i, priority := range priorities {
		peers = append(peers, Host{Name: fmt.Sprint("n", i+2), Priority: priority})
	}
	return Check(instance, "web", dir, Host{Name: "n1", Priority: instance.Priority}, peers)
}

func readWeb(t *testing.T, file, host string) keepalived.Instance {
	t.Helper()
	config, _, err := keepalived.Read(file, host)
	if err != nil {
		t.Fatal(err)
	}
	return config.Instances[0]
}

var (
	blockNamed = regexp.MustCompile(`^# (Above|In) (vrrp_\w+ (\w+))`)
	// deletions has what a comment says, and the lines that the operator then deletes.
	deletions = map[*regexp.Regexp]string{
		regexp.MustCompile(`.*line for (\S+) (?:in|from) (track_\w+).*`): `$2 \{\s+$1 [^}]*\}`,
		regexp.MustCompile(`.*in place of this host's priority.*`):       `priority .*`,
		regexp.MustCompile(`.*in place of any no_accept.*`):              `no_accept`,
		regexp.MustCompile(`.*Delete any other strict_mode.*`):           `(authentication \{[^}]*\}|strict_mode( on)?$$)`,
	}
)

// paste does as the comments in the changes say.
func paste(text string, changes []Change) string {
	var place []string
	for _, change := range changes {
		for _, line := range change.Lines {
			if match := blockNamed.FindStringSubmatch(line); match != nil {
				place = match
			}
			start, end := strings.Index(text, "\n"+place[2]+" {"), strings.Index(text, "\n} # "+place[3])
			block := text[start:end]
			for comment, lines := range deletions {
				if comment.MatchString(line) {
					block = regexp.MustCompile("(?m)^"+comment.ReplaceAllString(line, lines)).ReplaceAllString(block, "")
				}
			}
			if place[1] == "Above" {
				block = "\n" + line + block
			} else {
				block += "\n" + line
			}
			text = text[:start] + block + text[end:]
		}
	}
	return text
}

func defined(name, weight string) string {
	return fmt.Sprintf("track_file %s {\nfile %s\nweight %s\n}\n", name, webFile, weight)
}

const (
	listed  = "\ntrack_file { web }\n"
	members = "group { web db }\n"
)

var setUps = []struct {
	name       string
	conf       conf
	peers      []int
	peersAfter []int  // if the advice changes them
	want       string // for each change, B if it is Broken and s if not
	problem    string
}{
	{name: "recommended", conf: conf{defined("web", "150"), listed, ""}, peers: []int{102, 98}},
	{name: "another good weight", conf: conf{defined("web", "50"), "priority 200" + listed, ""}, peers: []int{199}},
	{name: "nothing yet", want: "B", problem: "does not track " + webFile},
	{name: "high priorities", conf: conf{instance: "priority 200"}, peers: []int{195}, want: "B"},
	{name: "high priority and no peers", conf: conf{instance: "priority 200"}, want: "BB", problem: "from 90 to 102"},
	{name: "wide priorities", conf: conf{instance: "priority 125"}, peers: []int{100, 150}, peersAfter: []int{100, 102}, want: "BB", problem: "n3 from 150 to 102, n1 from 125 to 98"},
	{name: "wide but working", conf: conf{defined("web", "100"), listed, ""}, peers: []int{150}, peersAfter: []int{102}, want: "ss", problem: "0.22 advert intervals"},
	{name: "low priority", conf: conf{defined("web", "150"), "priority 50" + listed, ""}, want: "s"},
	{name: "same priority", conf: conf{defined("web", "150"), listed, ""}, peers: []int{100}, peersAfter: []int{102}, want: "s", problem: "priority of n2 from 100 to 102"},
	{name: "weight below the spread", conf: conf{defined("web", "2"), listed, ""}, peers: []int{102}, want: "B", problem: "does not beat"},
	{name: "slow move", conf: conf{defined("web", "3"), "priority 245" + listed, ""}, peers: []int{246}, want: "s", problem: "twice the weight"},
	{name: "weight too high", conf: conf{defined("web", "154"), listed, ""}, want: "B", problem: "no room"},
	{name: "weight 0 in the list", conf: conf{defined("web", "150"), "track_file { web weight 0 }", ""}, want: "B", problem: "from 1 to 253"},
	{name: "reversed", conf: conf{defined("web", "150 reverse"), listed, ""}, want: "B"},
	{name: "owner", conf: conf{defined("web", "150"), "state MASTER" + listed, ""}, want: "B", problem: "address owner"},
	{name: "peer is the owner", conf: conf{defined("web", "150"), listed, ""}, peers: []int{255}, peersAfter: []int{102}, want: "B", problem: "255 to 102"},
	{name: "strict owner", conf: conf{"global_defs { vrrp_strict }", "state MASTER", ""}, want: "BBs", problem: "drops the packets"},
	{name: "no_accept", conf: conf{defined("web", "150"), "no_accept" + listed, ""}, want: "B", problem: "with no_accept"},
	{name: "name is taken", conf: conf{"track_file web { file /run/other }", "track_file { web weight 0 }", ""}, want: "B"},
	{name: "tracked twice", conf: conf{defined("web", "150") + defined("again", "0"), listed + "track_file { again }", ""}, want: "B", problem: "second time"},
	{name: "new in a group", conf: conf{group: members}, want: "BB", problem: "ignores the weights"},
	{name: "tracked by the group too", conf: conf{defined("web", "150"), listed, members + listed}, want: "BB"},
	{name: "dropped by a group", conf: conf{defined("web", "150"), listed, members}, want: "B"},
	{name: "tracked by the group", conf: conf{defined("web", "150"), "", members + listed}, want: "BB", problem: "a file of its own"},
}

func TestPastingTheChangesLeavesNone(t *testing.T) {
	for _, c := range setUps {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			changes := check(c.conf.read(t), trackDir, c.peers...)
			var got, problems string
			for _, change := range changes {
				got += map[bool]string{true: "B", false: "s"}[change.Broken]
				problems += change.Problem + "\n"
			}
			if got != c.want || !strings.Contains(problems, c.problem) {
				t.Errorf("got %q, want %q and %q in:\n%s", got, c.want, c.problem, problems)
			}

			pasted, peers := paste(c.conf.String(), changes), c.peers
			if c.peersAfter != nil {
				peers = c.peersAfter
			}
			instance := parse(t, pasted)[0]
			if left := check(instance, trackDir, peers...); len(left) > 0 {
				t.Errorf("%+v is left in:\n%s", left, pasted)
			}
			if _, ok := Weight(instance, webFile); !ok {
				t.Errorf("no usable weight in:\n%s", pasted)
			}
		})
	}
}

func TestScriptsMustLeaveRoomForAMove(t *testing.T) {
	withScript := func(entry string) []Change {
		c := conf{defined("web", "150") + "vrrp_script proxy {\nscript /bin/true\nweight 2\n}", listed + "track_script {\n" + entry + "\n}", ""}
		return check(c.read(t), trackDir, 102)
	}
	changes := withScript("proxy")
	if len(changes) != 1 || changes[0].Broken || len(changes[0].Lines) != 4 {
		t.Fatalf("got %+v", changes)
	}
	for _, entry := range []string{changes[0].Lines[2], "proxy weight 1"} {
		if left := withScript(entry); len(left) > 0 {
			t.Errorf("with %q: %+v", entry, left)
		}
	}
}

func TestWeight(t *testing.T) {
	for want, confs := range map[int][]conf{
		150: {{defined("web", "150"), listed, ""}, {defined("web", "150"), listed, members + "sync_group_tracking_weight"}},
		0: {
			{above: defined("web", "150")},
			{defined("web", "0"), listed, ""},
			{defined("web", "-5"), listed, ""},
			{defined("web", "254"), listed, ""},
			{defined("web", "150 reverse"), listed, ""},
			{defined("web", "150"), listed, members},
			{defined("web", "150") + defined("again", "0"), listed + "track_file { again }", ""},
		},
	} {
		for _, c := range confs {
			if got, ok := Weight(c.read(t), trackDir+"//web"); got != want || ok != (want != 0) {
				t.Errorf("got %d, %t, want %d from:\n%s", got, ok, want, c)
			}
		}
	}
}

func TestOddDirectoryIsQuoted(t *testing.T) {
	const dir = "/run/my #1 {dir}"
	pasted := paste(conf{}.String(), check(conf{}.read(t), dir))
	if _, ok := Weight(parse(t, pasted)[0], dir+"/web"); !ok {
		t.Errorf("not tracked in:\n%s", pasted)
	}
}

func TestExampleNeedsNoChange(t *testing.T) {
	var hosts []keepalived.Instance
	for _, host := range []string{"n1", "n2", "n3"} {
		hosts = append(hosts, readWeb(t, "../../../examples/keepalived/steering.conf", host))
	}
	for i, host := range hosts {
		peers := []int{hosts[(i+1)%3].Priority, hosts[(i+2)%3].Priority}
		if changes := check(host, trackDir, peers...); len(changes) > 0 {
			t.Errorf("n%d: %+v", i+1, changes)
		}
	}
}
