package keepalived

import (
	"slices"
	"strings"
)

// weighting is how something that is tracked acts on an instance. At weight 0
// its failure means FAULT.
type weighting struct {
	weight  int
	reverse bool
}

// override applies the "[weight N [reverse|noreverse]]" after a name in a
// list, and returns false if keepalived would skip the line. A weight beyond
// limit changes nothing.
func (w weighting) override(options []string, limit int) (weighting, bool) {
	if len(options) == 0 {
		return w, true
	}
	if len(options) == 1 || options[0] != "weight" {
		return w, false
	}
	if weight := leadingInt(options[1]); max(weight, -weight) <= limit {
		w.weight = weight
	}
	if len(options) == 2 {
		return w, true
	}
	w.reverse = options[2] == "reverse"
	return w, w.reverse || options[2] == "noreverse"
}

// trackedLink is a line of track_interface.
type trackedLink struct {
	name string
	weighting
}

// tracks holds the lists that an instance and a sync group can both have.
type tracks struct {
	scripts []Script
	files   []TrackFile
	links   []trackedLink
	// Whether track_process or track_bfd has an entry without a weight, and with one.
	unweightedDaemon, weightedDaemon bool
}

// trackList reads the list that st opens, and reports whether st opens one.
func (p *parser) trackList(t *tracks, st statement) bool {
	switch keyword := st.words[0]; keyword {
	case "track_script":
		p.list(st, func(entry statement) { t.scripts = p.track(t.scripts, entry) })
	case "track_file":
		p.list(st, func(entry statement) { t.files = p.trackFile(t.files, entry) })
	case "track_interface":
		p.list(st, func(entry statement) {
			if weighed, valid := (weighting{}).override(entry.words[1:], faultWeight); valid {
				t.links = append(t.links, trackedLink{entry.words[0], weighed})
				p.countLink(entry.at)
			}
		})
	case "track_process", "track_bfd":
		p.list(st, func(entry statement) {
			defined := weighting{weight: p.daemonWeights[daemon{keyword, entry.words[0]}]}
			weighed, _ := defined.override(entry.words[1:], faultWeight)
			t.unweightedDaemon = t.unweightedDaemon || weighed.weight == 0
			t.weightedDaemon = t.weightedDaemon || weighed.weight != 0
		})
	default:
		return false
	}
	return true
}

func (p *parser) countLink(at Position) {
	p.links++
	p.within(at, p.links, maxMembers, "tracked interfaces")
}

// daemon is a vrrp_track_process or a bfd_instance, by the list that tracks it.
type daemon struct{ list, name string }

// parseDaemon keeps only the weight, which tells whether a failure means FAULT.
func (p *parser) parseDaemon(head statement, list string) {
	p.block(head, func(st statement) {
		if st.is("weight") && len(st.words) > 1 && len(head.words) > 1 {
			p.daemonWeights[daemon{list, head.words[1]}] = leadingInt(st.words[1])
			p.within(st.at, len(p.daemonWeights), maxDefinitions, "tracked processes and BFD instances")
		}
	})
}

// faultCauses are what can put an instance in FAULT, apart from its files.
type faultCauses struct {
	links  []string
	unseen bool
}

// addLinks adds those without a weight, or all if keepalived clears weights.
func (c *faultCauses) addLinks(links []trackedLink, weightsCleared bool) {
	for _, link := range links {
		switch {
		case link.weight != 0 && !weightsCleared:
		case link.reverse, fromEnvironment(link.name):
			c.unseen = true
		default:
			c.links = append(c.links, link.name)
		}
	}
}

// addInstance needs the instance's effective Scripts and TrackFiles.
func (c *faultCauses) addInstance(in *instance) {
	if in.Interface != "" && !in.dontTrackPrimary {
		c.links = append(c.links, in.Interface)
	}
	for _, address := range slices.Concat(in.advertised, in.excluded) {
		if address.link != "" && address.link != in.Interface && !address.untracked {
			c.links = append(c.links, address.link)
		}
	}
	others := slices.DeleteFunc(slices.Clone(in.links), func(link trackedLink) bool { return link.name == in.Interface })
	c.addLinks(others, in.group != nil && !in.group.keepWeights)

	c.unseen = c.unseen || in.unweightedDaemon || in.unknownInterface ||
		slices.ContainsFunc(in.Scripts, func(s Script) bool { return s.Weight == 0 }) ||
		slices.ContainsFunc(in.TrackFiles, func(f TrackFile) bool { return !strings.HasPrefix(f.Path, "/") || fromEnvironment(f.Path) })
}

// setFaultCauses fills TrackedLinks and TracksUnseen for instances that fail
// together: the members of a sync group, or one instance alone.
func setFaultCauses(together []*instance) {
	var causes faultCauses
	for _, in := range together {
		causes.addInstance(in)
	}
	if group := together[0].group; group != nil {
		causes.addLinks(group.links, group.hasOwner)
		causes.unseen = causes.unseen || group.unweightedDaemon || group.weightedDaemon && group.hasOwner
	}
	slices.Sort(causes.links)
	links := slices.Clip(slices.Compact(causes.links))
	for _, in := range together {
		in.TrackedLinks, in.TracksUnseen = links, causes.unseen
	}
}
