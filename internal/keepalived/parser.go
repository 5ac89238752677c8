package keepalived

// parser follows the blocks of the configuration.
type parser struct {
	*report
	scanner *scanner
	unread  *statement

	instances []*instance
	groups    []*syncGroup
	global    timingSettings
	defined   map[trackerID]tracker
	taken     map[[2]string]bool // keyword and name, of instances and sync groups
}

// parse returns the instances that have an address, and their timings.
func parse(s *scanner) ([]Instance, map[string]Timing) {
	p := &parser{report: s.report, scanner: s, global: timingSettings{}, defined: map[trackerID]tracker{}, taken: map[[2]string]bool{}}
	for st, ok := p.next(); ok; st, ok = p.next() {
		p.topLevel(st)
	}
	if p.err != nil {
		return nil, nil
	}

	p.joinGroups()
	for _, in := range p.instances {
		in.setAddresses()
		in.setAcceptMode(p.global)
		if len(in.Addresses) == 0 {
			p.warn(in.At, "skipped vrrp_instance %s: it has no address", quote(in.Name))
		}
		p.setTrackers(in)
	}
	for _, group := range p.groups {
		group.setFaultCauses()
	}

	var result []Instance
	timings := map[string]Timing{}
	for _, in := range p.instances {
		if len(in.Addresses) > 0 {
			result, timings[in.Name] = append(result, in.Instance), in.timing(p.global)
		}
	}
	return result, timings
}

func (p *parser) topLevel(st statement) {
	keyword := st.words[0]
	switch {
	case keyword == "vrrp_instance":
		p.parseInstance(st)
	case keyword == "vrrp_script":
		p.parseScript(st)
	case keyword == "track_file", keyword == "vrrp_track_file":
		p.parseTrackFile(st)
	case keyword == "vrrp_track_process":
		p.parseDaemon(st, "track_process")
	case keyword == "bfd_instance":
		p.parseDaemon(st, "track_bfd")
	case keyword == "vrrp_sync_group":
		p.parseGroup(st)
	case keyword == "net_namespace" && len(st.words) > 1:
		p.fail(st.at, "net_namespace puts the VIPs in a network namespace that this host's workloads do not see")
	case foreignBlocks[keyword]:
		p.skipBlock(st)
	case topLists[keyword]:
		p.block(st, func(inner statement) {
			if st.is("garp_group") && inner.is("interfaces") || st.is("track_group") && inner.is("group") {
				p.skipList(inner)
			}
		})
	case !topSettings[keyword]:
		p.unknown(st)
	}
}

func (p *parser) next() (statement, bool) {
	if st := p.unread; st != nil {
		p.unread = nil
		return *st, p.err == nil
	}
	return p.scanner.next()
}

// opens takes the "{" after head, and reports whether there was one.
func (p *parser) opens(head statement) bool {
	st, ok := p.next()
	switch {
	case !ok:
		p.fail(head.at, "the file ends before the block of %s; it may be half written", quote(head.words[0]))
	case st.is("{"):
		return true
	default:
		p.unread = &st
	}
	return false
}

// block passes each statement to handle, up to the first "}" that handle does
// not take itself.
func (p *parser) block(head statement, handle func(statement)) {
	if !p.opens(head) {
		p.warn(head.at, `no "{" after %s`, quote(head.words[0]))
	}
	for st, ok := p.next(); ok && !st.is("}"); st, ok = p.next() {
		handle(st)
	}
}

// list is a block of values, whose keyword takes no argument.
func (p *parser) list(head statement, handle func(statement)) {
	if len(head.words) > 1 {
		p.warn(head.at, "skipped the words after %s", quote(head.words[0]))
	}
	p.block(head, handle)
}

func (p *parser) skipList(head statement) { p.block(head, func(statement) {}) }

// skipBlock skips the block after head, if there is one, with all that it nests.
func (p *parser) skipBlock(head statement) {
	if !p.opens(head) {
		return
	}
	for depth := 1; depth > 0; {
		st, ok := p.next()
		switch {
		case !ok:
			return
		case st.is("{"):
			depth++
		case st.is("}"):
			depth--
		case st.is("include_check") && head.is("global_defs"):
			p.scanner.includer.setChecks(st)
		case st.is("vrrp_instance"):
			p.unknown(st)
		case head.is("global_defs"):
			p.global.note(st)
		}
	}
}

// named returns the name in head. If there is not just one, or it is taken, it
// skips the block instead.
func (p *parser) named(head statement) (string, bool) {
	switch {
	case len(head.words) != 2:
		p.warn(head.at, "skipped %s: it needs exactly one name", head.words[0])
	case p.taken[[2]string(head.words)]:
		p.warn(head.at, "skipped %s %s: the name is already defined", head.words[0], quote(head.words[1]))
	default:
		p.taken[[2]string(head.words)] = true
		return head.words[1], true
	}
	p.skipBlock(head)
	return "", false
}

// argument returns the word after a keyword that keepalived exits without.
func (p *parser) argument(st statement) string {
	if len(st.words) > 1 {
		return st.words[1]
	}
	// Only the next statement tells whether a placeholder's brace cut this one.
	if p.next(); p.last == st.at {
		p.fail(st.at, "%s has no value, or a template placeholder for one", st.words[0])
	}
	p.fail(st.at, "%s has no value", st.words[0])
	return ""
}

// unknown does not quote a word that it does not know, which could be a piece
// of a password.
func (p *parser) unknown(st statement) {
	switch keyword := st.words[0]; {
	case fromEnvironment(keyword):
		p.failOnEnvironment(st.at, "a keyword")
	case vipKeywords[keyword], keyword == "{", keyword == "}":
		p.warn(st.at, "skipped %s: it is out of place", quote(keyword))
	default:
		p.warn(st.at, "skipped an unknown or misplaced keyword")
	}
}
