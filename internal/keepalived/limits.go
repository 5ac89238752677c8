package keepalived

// These bound the time and memory of a Read.
const (
	maxBytes        = 8 << 20 // of all files together
	maxFiles        = 8192    // a file counts each time it is included
	maxIncludeDepth = 32
	maxAlternatives = 1024  // that the braces of one include stand for
	maxLookups      = 32768 // paths tried and directory entries listed

	maxVariables = 16384
	maxNesting   = 64       // of loops and multi-line variables
	maxWork      = 32 << 20 // bytes of text handled, in files and expansions
	stepWork     = 32       // added for each line and each substitution

	maxInstances   = 4096
	maxAddresses   = 65536
	maxDefinitions = 4096  // of scripts, of track files, and of sync groups
	maxTracked     = 64    // scripts, and files, in one instance or sync group
	maxMembers     = 65536 // of all sync groups together, and of all tracked links, processes and BFD sessions

	maxWarnings = 100
	maxQuoted   = 48  // bytes of a word in a message
	maxPath     = 160 // bytes of a path in a message
)

// These are keepalived's own.
const (
	maxLine           = 1023
	maxInterfaceName  = 15
	maxScriptWeight   = 253
	faultWeight       = 254 // a file that takes this much off the priority means FAULT
	defaultFileWeight = 1
	defaultPriority   = 100
)

// OwnerPriority is that of VRRP's address owner: a host that has the address as its own. No weight changes it.
const OwnerPriority = 255
