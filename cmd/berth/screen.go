package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/docker/go-units"
	"golang.org/x/term"

	"github.com/berthworks/berth/internal/scrub"
)

type colour string

const (
	bold   colour = "1"
	faint  colour = "2"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
)

// screen is standard output or error. People get tables and relative times, and pipes get tabs and RFC 3339.
type screen struct {
	io.Writer
	terminal, colours bool
}

func newScreen(file *os.File) screen {
	terminal := term.IsTerminal(int(file.Fd()))
	return screen{file, terminal, terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"}
}

func (s screen) paint(c colour, text string) string {
	if !s.colours {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

func (s screen) linef(format string, args ...any) error {
	_, err := fmt.Fprintln(s, scrub.Line(fmt.Sprintf(format, args...)))
	return err
}

func (s screen) jsonLine(value any) error { return s.encode(value, "") }

func (s screen) jsonValue(value any) error {
	if s.terminal {
		return s.encode(value, "  ")
	}
	return s.jsonLine(value)
}

// jsonArray prints an array one element at a time, so that it need not be held whole.
type jsonArray struct {
	screen
	begun bool
}

func (a *jsonArray) add(element any) error {
	separator := "["
	if a.begun {
		separator = ","
	}
	a.begun = true
	_, _ = io.WriteString(a, separator) // the next write fails as well
	return a.jsonValue(element)
}

func (a *jsonArray) end() error {
	if !a.begun {
		return a.linef("[]")
	}
	return a.linef("]")
}

func (s screen) encode(value any, indent string) error {
	encoder := json.NewEncoder(s)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	return encoder.Encode(value)
}

// table prints rows whose cells may hold anything. Only a terminal gets the header.
func (s screen) table(header []string, rows [][]string) error {
	if !s.terminal {
		_, err := s.Write(tabbed(rows))
		return err
	}
	top, rest, _ := strings.Cut(aligned(append([][]string{header}, rows...)), "\n")
	_, err := fmt.Fprint(s, s.paint(bold, top), "\n", rest)
	return err
}

// fields prints names beside their values, and leaves out the empty ones.
func (s screen) fields(pairs [][2]string) error {
	var rows [][]string
	for _, pair := range pairs {
		if pair[1] != "" {
			rows = append(rows, []string{pair[0] + ":", pair[1]})
		}
	}
	_, err := io.WriteString(s, aligned(rows))
	return err
}

func tabbed(rows [][]string) []byte {
	var text bytes.Buffer
	for _, row := range rows {
		for i, cell := range row {
			if i > 0 {
				text.WriteByte('\t')
			}
			text.WriteString(scrub.Line(cell))
		}
		text.WriteByte('\n')
	}
	return text.Bytes()
}

func aligned(rows [][]string) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = columns.Write(tabbed(rows)) // a Builder never fails
	_ = columns.Flush()
	return text.String()
}

func (s screen) time(t time.Time) string {
	switch until := time.Until(t); {
	case t.IsZero():
		return ""
	case !s.terminal:
		return t.Format(time.RFC3339)
	case until > 0:
		return "in " + strings.ToLower(units.HumanDuration(until))
	default:
		return strings.ToLower(units.HumanDuration(-until)) + " ago"
	}
}

func (s screen) timeOrNever(t *time.Time) string {
	if t == nil {
		return "never"
	}
	return s.time(*t)
}

// progress redraws one line on a terminal, and clears it when done reaches total.
func (s screen) progress(what string, done, total uint64) {
	switch {
	case !s.terminal:
	case done < total:
		fmt.Fprintf(s, "\r%s: %d%% (%d of %d)\x1b[K", what, done*100/total, done, total)
	default:
		fmt.Fprint(s, "\r\x1b[K")
	}
}

// answer prints value if JSON was asked for, and otherwise calls text.
func (a *app) answer(value any, text func() error) error {
	if a.json {
		return a.out.jsonValue(value)
	}
	return text()
}

// busy shows on a terminal for how long some work has been going on, until done is called.
func (s screen) busy(what string) (done func()) {
	if !s.terminal {
		return func() {}
	}
	stop, began := make(chan struct{}), time.Now()
	go func() {
		for {
			select {
			case <-time.After(time.Second):
				fmt.Fprintf(s, "\r%s: %v\x1b[K", what, time.Since(began).Round(time.Second))
			case <-stop:
				return
			}
		}
	}()
	return func() {
		stop <- struct{}{}
		fmt.Fprint(s, "\r\x1b[K")
	}
}
