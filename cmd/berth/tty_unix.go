//go:build unix

package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

const swapsKeys = false

func interpretOutput() (restore func()) { return func() {} }

// watchWindow calls resized whenever the window may have a new size, until ctx ends.
func watchWindow(ctx context.Context, resized func()) {
	changes := make(chan os.Signal, 1)
	signal.Notify(changes, syscall.SIGWINCH)
	go func() {
		defer signal.Stop(changes)
		for {
			select {
			case <-changes:
				resized()
			case <-ctx.Done():
				return
			}
		}
	}()
}
