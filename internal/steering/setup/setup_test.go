package setup

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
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
	text := c.above + "\nvrrp_instance web {\ninterface eth0\nvirtual_router_id 51\nvirtual_ipaddress { 192.0.2.100 }\n" + c.instance + "\n}\n"
	if c.group != "" {
		text += "vrrp_instance db {\ninterface eth0\nvirtual_router_id 52\nvirtual_ipaddress { 192.0.2.101 }\n}\n"
		text += "vrrp_sync_group both {\n" + c.group + "\n}\n"
	}
	return text
}

func (c conf) read(t *testing.T) keepalived.Instance {
	t.Helper()
	file := filepath.Join(t.TempDir(), "keepalived.conf")
	if err := os.WriteFile(file, []byte(c.String()), 0o644); err != nil {
		t.Fatal(err)
	}
	return readWeb(t, file, "n1")
}

func readWeb(t *testing.T, file, host string) keepalived.Instance {
	t.Helper()
	config, _, err := keepalived.Read(file, host)
	if err != nil {
		t.Fatal(err)
	}
	return config.Instances[0]
}

var entryToDelete = regexp.MustCompile(`line for (\S+) (in|from) track_file`)

// paste does as the comments in the changes say.
func (c conf) paste(changes []Change) conf {
	var part *string
	for _, change := range changes {
		for _, line := range change.Lines {
			for prefix, named := range map[string]*string{"# Above": &c.above, "# In vrrp_instance": &c.instance, "# In vrrp_sync_group": &c.group} {
				if strings.HasPrefix(line, prefix) {
					part = named
				}
			}
			if match := entryToDelete.FindStringSubmatch(line); match != nil {
				*part = regexp.MustCompile(`track_file \{ `+match[1]+` .*`).ReplaceAllString(*part, "")
			}
			if strings.Contains(line, "in place of this host's priority") {
				*part = regexp.MustCompile(`(?m)^priority .*`).ReplaceAllString(*part, "")
			}
			*part += "\n" + line
		}
	}
	return c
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
	{name: "wide priorities", conf: conf{instance: "priority 125"}, peers: []int{100, 150}, peersAfter: []int{98, 102}, want: "BB", problem: "150 to 102, 125 to 100, 100 to 98"},
	{name: "wide but working", conf: conf{defined("web", "100"), listed, ""}, peers: []int{150}, peersAfter: []int{102}, want: "ss", problem: "0.22 advert intervals"},
	{name: "low priority", conf: conf{defined("web", "150"), "priority 50" + listed, ""}, want: "s"},
	{name: "same priority", conf: conf{defined("web", "150"), listed, ""}, peers: []int{100}, peersAfter: []int{100}, want: "s", problem: "100 to 102, 100 to 100"},
	{name: "weight below the spread", conf: conf{defined("web", "2"), listed, ""}, peers: []int{102}, want: "B", problem: "does not beat"},
	{name: "slow move", conf: conf{defined("web", "3"), "priority 245" + listed, ""}, peers: []int{246}, want: "s", problem: "twice the weight"},
	{name: "weight too high", conf: conf{defined("web", "154"), listed, ""}, want: "B", problem: "no room"},
	{name: "weight 0 in the list", conf: conf{defined("web", "150"), "track_file { web weight 0 }", ""}, want: "B", problem: "from 1 to 253"},
	{name: "reversed", conf: conf{defined("web", "150 reverse"), listed, ""}, want: "B"},
	{name: "owner", conf: conf{defined("web", "150"), "state MASTER" + listed, ""}, want: "B", problem: "address owner"},
	{name: "peer is the owner", conf: conf{defined("web", "150"), listed, ""}, peers: []int{255}, peersAfter: []int{102}, want: "B", problem: "255 to 102"},
	{name: "name is taken", conf: conf{"track_file web { file /run/other }", "track_file { web weight 0 }", ""}, want: "B"},
	{name: "tracked twice", conf: conf{defined("web", "150") + defined("again", "0"), listed + "track_file { again }", ""}, want: "B", problem: "second time"},
	{name: "new in a group", conf: conf{group: members}, want: "BB", problem: "ignores the weights"},
	{name: "dropped by a group", conf: conf{defined("web", "150"), listed, members}, want: "B"},
	{name: "tracked by the group", conf: conf{defined("web", "150"), "", members + listed}, want: "BB", problem: "a file of its own"},
}

func TestPastingTheChangesLeavesNone(t *testing.T) {
	for _, c := range setUps {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			changes := Check(c.conf.read(t), "web", trackDir, c.peers)
			var got, problems string
			for _, change := range changes {
				got += map[bool]string{true: "B", false: "s"}[change.Broken]
				problems += change.Problem + "\n"
			}
			if got != c.want || !strings.Contains(problems, c.problem) {
				t.Errorf("got %q, want %q and %q in:\n%s", got, c.want, c.problem, problems)
			}

			pasted, peers := c.conf.paste(changes), c.peers
			if c.peersAfter != nil {
				peers = c.peersAfter
			}
			instance := pasted.read(t)
			if left := Check(instance, "web", trackDir, peers); len(left) > 0 {
				t.Errorf("%+v is left in:\n%s", left, pasted)
			}
			if _, ok := Weight(instance, webFile); !ok {
				t.Errorf("no usable weight in:\n%s", pasted)
			}
		})
	}
}

// Each host follows its own advice, and the result is held against the purpose
// of the numbers rather than against Check.
func TestHostsThatEachPasteEndUpInOrder(t *testing.T) {
	newNumber := regexp.MustCompile(`(weight|priority) (\d+)`)
	random := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		width := []int{20, 255}[random.IntN(2)]
		before := random.Perm(width)[:2+random.IntN(9)]
		slices.Sort(before)
		base := 1 + random.IntN(256-width)
		for i := range before {
			before[i] += base
		}
		var files []keepalived.TrackFile
		if random.IntN(2) == 0 {
			files = []keepalived.TrackFile{{Name: "web", Path: webFile, Weight: random.IntN(255)}}
		}

		var unfit, fit []int
		for i, priority := range before {
			instance := keepalived.Instance{Name: "web", Priority: priority, TrackFiles: files}
			weight, _ := Weight(instance, webFile)
			for _, change := range Check(instance, "web", trackDir, slices.Delete(slices.Clone(before), i, i+1)) {
				for _, match := range newNumber.FindAllStringSubmatch(strings.Join(change.Lines, "\n"), -1) {
					if number, _ := strconv.Atoi(match[2]); match[1] == "weight" {
						weight = number
					} else {
						priority = number
					}
				}
			}
			if priority+2*weight < 254 {
				t.Fatalf("from %v: a move's target has priority %d and weight %d", before, priority, weight)
			}
			unfit, fit = append(unfit, priority), append(fit, priority+weight)
		}
		ladder := slices.Concat(unfit, fit, []int{254})
		if !slices.IsSorted(ladder) || len(slices.Compact(slices.Clone(ladder))) != len(ladder) || fit[0] < 240 {
			t.Fatalf("from %v and %v: unfit %v, fit %v", before, files, unfit, fit)
		}
	}
}

func TestScriptsMustLeaveRoomForAMove(t *testing.T) {
	withScript := func(entry string) []Change {
		c := conf{defined("web", "150") + "vrrp_script proxy {\nscript /bin/true\nweight 2\n}", listed + "track_script {\n" + entry + "\n}", ""}
		return Check(c.read(t), "web", trackDir, []int{102})
	}
	changes := withScript("proxy")
	if len(changes) != 1 || changes[0].Broken || len(changes[0].Lines) != 2 {
		t.Fatalf("got %+v", changes)
	}
	for _, entry := range []string{changes[0].Lines[1], "proxy weight 1"} {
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
	pasted := conf{}.paste(Check(conf{}.read(t), "web", dir, nil))
	if _, ok := Weight(pasted.read(t), dir+"/web"); !ok {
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
		if changes := Check(host, "web", trackDir, peers); len(changes) > 0 {
			t.Errorf("n%d: %+v", i+1, changes)
		}
	}
}
