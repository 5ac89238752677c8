package keepalived

import (
	"slices"
	"strings"
)

// trackerID is a name in one of the track_… lists.
type trackerID struct{ list, name string }

// tracker is a script, file, link, process or BFD session that acts on an
// instance. At weight 0 its failure means FAULT.
type tracker struct {
	trackerID
	target    string // a script's command, or a file's path
	weight    int
	reverse   bool
	inherited bool     // from the sync group's list
	at        Position // of the block that defines it
}

// tracks holds the lists that an instance and a sync group can both have.
type tracks struct {
	scripts, files []tracker
	others         []tracker // links, processes and BFD sessions
}

func (p *parser) parseScript(head statement) {
	script := tracker{trackerID: trackerID{"track_script", p.argument(head)}, at: head.at}
	p.block(head, func(st statement) {
		switch {
		case st.is("script"):
			script.target = command(st.words[1:])
		case st.is("weight"):
			script.weight = leadingInt(p.argument(st))
		case !scriptSettings[st.words[0]]:
			p.unknown(st)
		}
	})
	if script.target == "" {
		p.warn(head.at, "skipped vrrp_script %s: it has no script", quote(script.name))
		return
	}
	p.define(script, "scripts")
}

// command joins the words of a script line, without quotes around the whole.
func command(words []string) string {
	text := strings.Join(words, " ")
	if strings.Count(text, "'") == 2 && strings.HasPrefix(text, "'") && strings.HasSuffix(text, "'") {
		return text[1 : len(text)-1]
	}
	return text
}

func (p *parser) parseTrackFile(head statement) {
	file := tracker{trackerID: trackerID{"track_file", p.argument(head)}, weight: defaultFileWeight, at: head.at}
	p.block(head, func(st statement) {
		switch {
		case len(st.words) < 2:
		case st.is("file") && file.target == "":
			file.target = st.words[1]
		case st.is("weight") && file.weight == defaultFileWeight:
			file.setWeight(st.words[1])
			file.reverse = file.reverse || len(st.words) > 2 && st.words[2] == "reverse"
		}
	})
	if file.target == "" {
		p.warn(head.at, "skipped track_file %s: it has no file", quote(file.name))
		return
	}
	p.define(file, "track files")
}

// parseDaemon keeps only the weight of a vrrp_track_process or a bfd_instance,
// which tells whether its failure means FAULT.
func (p *parser) parseDaemon(head statement, list string) {
	p.block(head, func(st statement) {
		if st.is("weight") && len(st.words) > 1 && len(head.words) > 1 {
			p.defined[trackerID{list, head.words[1]}] = tracker{weight: leadingInt(st.words[1])}
			p.count(st.at, 1, maxDefinitions, "tracked processes and BFD instances")
		}
	})
}

// define keeps the first definition of a name.
func (p *parser) define(t tracker, what string) {
	if _, defined := p.defined[t.trackerID]; !defined {
		p.defined[t.trackerID] = t
		p.count(t.at, 1, maxDefinitions, what)
	}
}

// trackList reads the list that st opens, and reports whether st opens one.
func (p *parser) trackList(t *tracks, st statement) bool {
	switch list := st.words[0]; list {
	case "track_script":
		p.list(st, func(entry statement) { t.scripts = p.track(t.scripts, list, entry) })
	case "track_file":
		p.list(st, func(entry statement) { t.files = p.track(t.files, list, entry) })
	case "track_interface", "track_process", "track_bfd":
		p.list(st, func(entry statement) {
			id := trackerID{list, entry.words[0]}
			other := tracker{trackerID: id, weight: p.defined[id].weight}
			if other.setOptions(entry.words[1:]) || list != "track_interface" {
				t.others = append(t.others, other)
				p.count(entry.at, 1, maxMembers, "tracked interfaces, processes and BFD sessions")
			}
		})
	default:
		return false
	}
	return true
}

// track adds a line of track_script or track_file to tracked.
func (p *parser) track(tracked []tracker, list string, entry statement) []tracker {
	name, options := entry.words[0], entry.words[1:]
	t, defined := p.defined[trackerID{list, name}]
	block := "block"
	if list == "track_script" {
		// keepalived skips no script for what follows its weight.
		block, options = "vrrp_script", options[:min(len(options), 2)]
	}
	switch {
	case !defined:
		p.warn(entry.at, "skipped %s %s: no such %s comes before it", list, quote(name), block)
	case indexOf(tracked, name) >= 0:
		p.warn(entry.at, "skipped %s %s: it is already tracked", list, quote(name))
	case !t.setOptions(options):
		p.warn(entry.at, "skipped %s %s: only a weight may follow the name", list, quote(name))
	default:
		if len(options) > 1 && !inRange(leadingInt(options[1])) {
			p.warn(entry.at, "took weight %d for %s %s: the one given is out of range", t.weight, list, quote(name))
		}
		p.within(entry.at, len(tracked)+1, maxTracked, "tracked "+strings.TrimPrefix(list, "track_")+"s")
		return append(tracked, t)
	}
	return tracked
}

func indexOf(tracked []tracker, name string) int {
	return slices.IndexFunc(tracked, func(t tracker) bool { return t.name == name })
}

// setOptions applies the "[weight N [reverse|noreverse]]" after a name in a
// list, and returns false if keepalived would skip the line.
func (t *tracker) setOptions(options []string) bool {
	if len(options) < 2 || options[0] != "weight" {
		return len(options) == 0
	}
	t.setWeight(options[1])
	if len(options) == 2 {
		return true
	}
	t.reverse = options[2] == "reverse"
	return t.reverse || options[2] == "noreverse"
}

// setWeight ignores a weight that is out of range, and trims a script's that
// is out by one, as keepalived does.
func (t *tracker) setWeight(word string) {
	switch weight := leadingInt(word); {
	case !inRange(weight):
	case t.list == "track_script":
		t.weight = min(max(weight, -maxScriptWeight), maxScriptWeight)
	default:
		t.weight = weight
	}
}

func inRange(weight int) bool { return max(weight, -weight) <= faultWeight }
