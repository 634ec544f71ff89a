// Package crashpoint marks the steps at which the crash tests kill a server, and lets the chaos suite set a server's clock
// and plant bugs in it. Without the crashpoints build tag it compiles to nothing.
package crashpoint
