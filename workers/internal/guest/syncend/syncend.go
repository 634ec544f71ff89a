// Package syncend turns this program into the box's end of a folder sync, when a guest has started it as that.
//
// It is apart from package guest, so that a box boots without the initialisers that a sync needs. Like that package it
// starts from its init, and so before those of the server.
package syncend

func init() { MainIfAsked() }

// MainIfAsked returns at once, unless this process was started as the end of a sync. Then it never returns.
func MainIfAsked() { mainIfAsked() }
