// Package crashpoint marks the steps at which the crash tests kill a server. Without the crashpoints build tag it
// compiles to nothing.
package crashpoint
