// Package syncend turns this program into the box's end of a folder sync, when a guest has started it as that.
//
// It is apart from package guest, so that the guest's start need not wait for what a sync imports. Like that package it
// starts from its init.
package syncend

func init() { MainIfAsked() }

// MainIfAsked returns at once, unless this process was started as the end of a sync. Then it never returns.
func MainIfAsked() { mainIfAsked() }
