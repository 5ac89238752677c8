package keepalived

import (
	"slices"
	"strings"
)

// syncGroup is a vrrp_sync_group.
type syncGroup struct {
	tracks
	name        string
	at          Position
	members     []string
	instances   []*instance // those of members that have joined
	keepWeights bool        // sync_group_tracking_weight
	hasOwner    bool
}

func (p *parser) parseScript(head statement) {
	script := Script{Name: p.argument(head), At: head.at}
	p.block(head, func(st statement) {
		switch {
		case st.is("script"):
			script.Command = command(st.words[1:])
		case st.is("weight"):
			script.Weight = leadingInt(p.argument(st))
		case !scriptSettings[st.words[0]]:
			p.unknown(st)
		}
	})

	if script.Command == "" {
		p.warn(head.at, "skipped vrrp_script %s: it has no script", quote(script.Name))
	} else if _, defined := p.scripts[script.Name]; !defined {
		p.scripts[script.Name] = script
		p.within(head.at, len(p.scripts), maxDefinitions, "scripts")
	}
}

// command joins the words of a script line, without quotes around the whole.
func command(words []string) string {
	text := strings.Join(words, " ")
	if strings.Count(text, "'") == 2 && strings.HasPrefix(text, "'") && strings.HasSuffix(text, "'") {
		return text[1 : len(text)-1]
	}
	return text
}

// track adds "NAME [weight N [reverse]]" to tracked.
func (p *parser) track(tracked []Script, entry statement) []Script {
	name, options := entry.words[0], entry.words[1:]
	script, defined := p.scripts[name]
	switch {
	case !defined:
		p.warn(entry.at, "skipped track_script %s: no such vrrp_script comes before it", quote(name))
		return tracked
	case indexOfScript(tracked, name) >= 0:
		p.warn(entry.at, "skipped track_script %s: it is already tracked", quote(name))
		return tracked
	case len(options) == 1, len(options) > 1 && options[0] != "weight":
		p.warn(entry.at, "skipped track_script %s: only a weight may follow the name", quote(name))
		return tracked
	case len(options) > 1:
		// keepalived lets a weight pass by one, and trims it.
		if weight := leadingInt(options[1]); max(weight, -weight) <= maxWeight+1 {
			script.Weight = min(max(weight, -maxWeight), maxWeight)
		} else {
			p.warn(entry.at, "skipped the weight of track_script %s: it is out of range", quote(name))
		}
	}
	p.within(entry.at, len(tracked)+1, maxTracked, "tracked scripts")
	return append(tracked, script)
}

func indexOfScript(scripts []Script, name string) int {
	return slices.IndexFunc(scripts, func(s Script) bool { return s.Name == name })
}

func (p *parser) parseGroup(head statement) {
	name, ok := p.named(head, func(name string) bool { return p.groupSeen[name] })
	if !ok || !p.within(head.at, len(p.groups)+1, maxDefinitions, "sync groups") {
		return
	}
	group := &syncGroup{name: name, at: head.at}
	p.groups = append(p.groups, group)
	p.groupSeen[name] = true

	p.block(head, func(st statement) {
		switch keyword := st.words[0]; {
		case keyword == "group" && group.members != nil:
			p.warn(st.at, "skipped a second group, and the rest of its vrrp_sync_group")
			p.skipBlock(st)
			p.unread = &statement{words: []string{"}"}, at: st.at}
		case keyword == "group":
			p.list(st, func(entry statement) {
				group.members = append(group.members, entry.words...)
				p.members += len(entry.words)
				p.within(entry.at, p.members, maxMembers, "members of sync groups")
			})
		case keyword == "sync_group_tracking_weight", keyword == "global_tracking":
			group.keepWeights = true
		case !p.trackList(&group.tracks, st) && !groupSettings[keyword]:
			p.unknown(st)
		}
	})
}

// joinGroups puts each instance in the first sync group that names it.
func (p *parser) joinGroups() {
	for _, group := range p.groups {
		for _, name := range group.members {
			switch in := p.byName[name]; {
			case in == nil:
				p.warn(group.at, "skipped member %s: there is no such vrrp_instance", quote(name))
			case in.group != nil:
				p.warn(group.at, "skipped member %s: it is already in a sync group", quote(name))
			default:
				in.group, group.instances = group, append(group.instances, in)
				in.SyncGroup, in.SyncGroupAt, in.SyncGroupKeepsWeights = group.name, group.at, group.keepWeights
				group.hasOwner = group.hasOwner || in.isOwner()
			}
		}
	}
}

// effectiveScripts applies keepalived's rules for weights.
func (p *parser) effectiveScripts(in *instance) []Script {
	var scripts []Script
	for _, script := range in.scripts {
		if in.ignoresWeights() && script.Weight != 0 {
			p.warn(in.At, "skipped track_script %s: it has a weight, and the instance is in a sync group or has priority 255", quote(script.Name))
			continue
		}
		scripts = append(scripts, script)
	}
	if in.group == nil {
		return scripts
	}
	for _, script := range in.group.scripts {
		if in.group.hasOwner {
			script.Weight = 0
		}
		if i := indexOfScript(scripts, script.Name); i < 0 {
			scripts = append(scripts, script)
		} else if scripts[i].Weight != 0 {
			scripts[i].Weight = script.Weight
		}
	}
	return scripts
}
