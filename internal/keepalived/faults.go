package keepalived

import (
	"slices"
	"strings"
)

// setTrackers fills Scripts, ConfiguredScripts, TrackFiles and DroppedTrackFiles.
func (p *parser) setTrackers(in *instance) {
	group := in.group
	kept, _ := p.applyOwnWeights(in, in.scripts)
	in.Scripts = trackScripts(group.addInherited(kept, group.scripts))
	var ownerless syncGroup
	in.ConfiguredScripts = trackScripts(ownerless.addInherited(slices.Clone(in.scripts), group.scripts))
	files, dropped := p.applyOwnWeights(in, in.files)
	in.TrackFiles, in.DroppedTrackFiles = trackFiles(group.addInherited(files, group.files)), trackFiles(dropped)
}

func trackScripts(tracked []tracker) (scripts []Script) {
	for _, t := range tracked {
		scripts = append(scripts, Script{Name: t.name, Command: t.target, Weight: t.weight, Inherited: t.inherited, At: t.at})
	}
	return scripts
}

func trackFiles(tracked []tracker) (files []TrackFile) {
	for _, t := range tracked {
		files = append(files, TrackFile{Name: t.name, Path: t.target, Weight: t.weight, Reverse: t.reverse, Inherited: t.inherited, At: t.at})
	}
	return files
}

// applyOwnWeights returns what keepalived keeps of one of an instance's own
// lists. An address owner and a member of a sync group may have no weights.
func (p *parser) applyOwnWeights(in *instance, own []tracker) (kept, dropped []tracker) {
	for _, t := range own {
		switch {
		case t.weight == 0, !in.isOwner() && in.group.keepWeights:
		case t.list == "track_file" && t.weight == defaultFileWeight:
			t.weight = 0
		default:
			p.warn(in.At, "skipped %s %s: it has a weight, and the instance is in a sync group or has priority 255", t.list, quote(t.name))
			dropped = append(dropped, t)
			continue
		}
		kept = append(kept, t)
	}
	return kept, dropped
}

// addInherited adds one of the group's lists to a member's. Where both have a
// name, the group's weight wins over any but 0.
func (g *syncGroup) addInherited(own, inherited []tracker) []tracker {
	for _, t := range inherited {
		if t.inherited = true; g.hasOwner {
			t.weight = 0
		}
		switch i := indexOf(own, t.name); {
		case i < 0:
			own = append(own, t)
		case own[i].weight != 0:
			own[i] = t
		default:
			own[i].inherited = true
		}
	}
	return own
}

// setFaultCauses fills TrackedLinks and TracksUnseen, which are the same for all
// members, since they fail together. It needs their Scripts and TrackFiles.
func (g *syncGroup) setFaultCauses() {
	var links []string
	unseen := false
	add := func(t tracker, weightCleared bool) {
		switch {
		case t.weight != 0 && !weightCleared:
		case t.list != "track_interface", t.reverse, fromEnvironment(t.name):
			unseen = true
		default:
			links = append(links, t.name)
		}
	}
	for _, t := range g.others {
		add(t, g.hasOwner)
	}
	for _, in := range g.instances {
		if in.Interface != "" && !in.dontTrackPrimary {
			links = append(links, in.Interface)
		}
		for _, address := range slices.Concat(in.advertised, in.excluded) {
			if address.link != "" && address.link != in.Interface && !address.untracked {
				links = append(links, address.link)
			}
		}
		for _, t := range in.others {
			if t.trackerID != (trackerID{"track_interface", in.Interface}) {
				add(t, t.list == "track_interface" && !g.keepWeights)
			}
		}
		unseen = unseen || in.unknownInterface ||
			slices.ContainsFunc(in.Scripts, func(s Script) bool { return s.Weight == 0 }) ||
			slices.ContainsFunc(in.TrackFiles, func(f TrackFile) bool { return !strings.HasPrefix(f.Path, "/") || fromEnvironment(f.Path) })
	}

	slices.Sort(links)
	links = slices.Clip(slices.Compact(links))
	for _, in := range g.instances {
		in.TrackedLinks, in.TracksUnseen = links, unseen
	}
}
