// Package wire is the part of Nomad's plugin protocol that nomad-vip speaks.
//
// Only the names of packages, services and methods and the numbers and types of
// fields are Nomad's; unused fields are left out. `make proto` regenerates the
// Go code.
package wire
