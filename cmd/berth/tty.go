package main

import (
	"bytes"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/berthworks/berth/internal/terminal"
	display "github.com/berthworks/berth/internal/terminal/screen"
)

const (
	// detachKey is Ctrl+].
	detachKey = 0x1d
	// lastKeysWait is for keys that came together with it, as from a script, to get through.
	lastKeysWait = 500 * time.Millisecond
	// undoWait is how long leaving waits for a terminal that has stopped taking output.
	undoWait = 2 * time.Second
)

// detachKeys is Ctrl+] as it comes by default, and once a program has asked for kitty's or xterm's fuller reports of keys.
// The last three are kitty's with Caps Lock or Num Lock on.
var detachKeys = [][]byte{
	{detachKey}, []byte("\x1b[93;5u"), []byte("\x1b[27;5;93~"), []byte("\x1b[93;69u"), []byte("\x1b[93;133u"), []byte("\x1b[93;197u"),
}

// tty is this process's own terminal while it shows one of a box's. Either side of it may be a pipe or a file instead.
type tty struct {
	out    screen
	detach func()
	// cooked is how the input was set before, or nil if it is no terminal.
	cooked        *term.State
	restoreOutput func()

	mu      sync.Mutex
	tracker display.Tracker
	closed  bool
}

// windowSize returns zeros if there is no window.
func windowSize() (cols, rows int) {
	for _, file := range []*os.File{os.Stdout, os.Stdin} {
		if cols, rows, err := term.GetSize(int(file.Fd())); err == nil {
			return min(cols, display.MaxCols), min(rows, display.MaxRows)
		}
	}
	return 0, 0
}

func openTTY(out screen, detach func()) *tty {
	cooked, _ := term.MakeRaw(int(os.Stdin.Fd())) // what is no terminal is passed on as it is
	return &tty{out: out, detach: detach, cooked: cooked, restoreOutput: interpretOutput()}
}

// Read returns what is typed, up to the key that detaches.
func (c *tty) Read(keys []byte) (int, error) {
	n, err := os.Stdin.Read(keys)
	if c.cooked != nil && swapsKeys {
		terminal.SwapKeys(keys[:n])
	}
	for _, key := range detachKeys {
		switch at := bytes.Index(keys[:n], key); {
		case at == 0 && c.cooked != nil:
			c.detach()
			return 0, io.EOF
		case at >= 0:
			time.AfterFunc(lastKeysWait, c.detach)
			return at, io.EOF
		}
	}
	return n, err
}

func (c *tty) Write(output []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return 0, io.ErrClosedPipe
	}
	if c.out.terminal {
		_, _ = c.tracker.Write(output)
	}
	return c.out.Write(output)
}

// lost tells why nothing moves. The screen is drawn over it when the connection is back.
func (c *tty) lost() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.out.terminal && !c.closed {
		_, _ = c.out.Write(append(c.tracker.Undo(), "berth: the connection is lost; trying again, or Ctrl+] to leave\r\n"...))
	}
}

// close takes back the modes that the program has left on.
func (c *tty) close() {
	undone := make(chan struct{})
	go func() {
		defer close(undone)
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.closed = true; c.out.terminal {
			_, _ = c.out.Write(c.tracker.Undo())
		}
	}()
	select {
	case <-undone:
	case <-time.After(undoWait):
	}
	if c.restoreOutput(); c.cooked != nil {
		_ = term.Restore(int(os.Stdin.Fd()), c.cooked) // it fails only if the terminal has gone
	}
}
