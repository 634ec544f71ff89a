// Package guest turns this program into PID 1 of a box, when it was started as one.
//
//	func main() {
//		guest.MainIfAsked()
//		// …
//	}
//
// Package confine builds the box around the process, package agent then serves it, package wire is the protocol, and
// package client is the host's end. Package chore is what a guest does when it is started with no box. Packages
// hosted and relay are for a sandbox that somebody else has built.
//
// The guest starts from this package's init, which spares each box the time and memory of the initialisers that would
// come later. Go always runs the first by name of the packages whose imports are done, so one import that is late in the
// alphabet, such as net or runtime/debug, lets most of the server's libraries go first.
package guest

func init() { MainIfAsked() }

// MainIfAsked returns at once, unless this process was started as a guest. Then it never returns.
func MainIfAsked() { mainIfAsked() }
