package main

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/windows"
)

const (
	swapsKeys = true
	// windowPoll stands in for a signal, which Windows lacks.
	windowPoll = 200 * time.Millisecond
)

// interpretOutput has the console act on escape sequences, and leave the column alone at a line feed.
func interpretOutput() (restore func()) {
	var mode uint32
	out := windows.Handle(os.Stdout.Fd())
	if windows.GetConsoleMode(out, &mode) != nil {
		return func() {}
	}
	_ = windows.SetConsoleMode(out, mode|windows.ENABLE_PROCESSED_OUTPUT|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING|windows.DISABLE_NEWLINE_AUTO_RETURN)
	return func() { _ = windows.SetConsoleMode(out, mode) }
}

// watchWindow calls resized whenever the window has a new size, until ctx ends.
func watchWindow(ctx context.Context, resized func()) {
	cols, rows := windowSize()
	go func() {
		for {
			select {
			case <-time.After(windowPoll):
			case <-ctx.Done():
				return
			}
			if nowCols, nowRows := windowSize(); nowCols != cols || nowRows != rows {
				cols, rows = nowCols, nowRows
				resized()
			}
		}
	}()
}
