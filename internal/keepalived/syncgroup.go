package keepalived

// syncGroup is a vrrp_sync_group, or an instance that is in none.
type syncGroup struct {
	tracks
	name        string
	at          Position
	members     []string
	instances   []*instance // those of members that have joined
	keepWeights bool        // sync_group_tracking_weight
	hasOwner    bool
}

func (p *parser) parseGroup(head statement) {
	name, ok := p.named(head)
	if !ok || !p.count(head.at, 1, maxDefinitions, "sync groups") {
		return
	}
	group := &syncGroup{name: name, at: head.at}
	p.groups = append(p.groups, group)

	p.block(head, func(st statement) {
		switch keyword := st.words[0]; {
		case keyword == "group" && group.members != nil:
			p.warn(st.at, "skipped a second group, and the rest of its vrrp_sync_group")
			p.skipBlock(st)
			p.unread = &statement{words: []string{"}"}, at: st.at}
		case keyword == "group":
			p.list(st, func(entry statement) {
				group.members = append(group.members, entry.words...)
				p.count(entry.at, len(entry.words), maxMembers, "members of sync groups")
			})
		case keyword == "sync_group_tracking_weight", keyword == "global_tracking":
			group.keepWeights = true
		case !p.trackList(&group.tracks, st) && !groupSettings[keyword]:
			p.unknown(st)
		}
	})
}

// joinGroups puts each instance in the first sync group that names it, or else in
// a group of its own.
func (p *parser) joinGroups() {
	byName := map[string]*instance{}
	for _, in := range p.instances {
		byName[in.Name] = in
	}
	for _, group := range p.groups {
		for _, name := range group.members {
			switch in := byName[name]; {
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
	for _, in := range p.instances {
		if in.group == nil {
			in.group = &syncGroup{instances: []*instance{in}, keepWeights: true}
			p.groups = append(p.groups, in.group)
		}
	}
}
