package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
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

// answer prints value if JSON was asked for, and otherwise calls text.
func (a *app) answer(value any, text func() error) error {
	if a.json {
		return a.out.jsonValue(value)
	}
	return text()
}

// copyLines changes nothing, unless a terminal would act on it.
func (s screen) copyLines(from io.Reader) error {
	if !s.terminal {
		_, err := io.Copy(s, from)
		return err
	}
	for lines := bufio.NewReader(from); ; {
		line, err := lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = s.linef("%s", strings.TrimSuffix(line, "\n"))
		}
		if err != nil {
			return err
		}
	}
}

// exact prints someone's text: as it is to a pipe, and to a terminal with nothing that would act there.
func (s screen) exact(text string) error {
	if s.terminal && text != "" {
		text = strings.TrimSuffix(scrub.Text(text), "\n") + "\n"
	}
	_, err := io.WriteString(s, text)
	return err
}

// passage prints someone's text under a heading, and indented so that it cannot pass for one.
func (s screen) passage(heading, text string, attachments []string) error {
	var whole strings.Builder
	whole.WriteString(s.paint(bold, scrub.Line(heading)) + "\n")
	if s.terminal {
		text = scrub.Text(text)
	}
	for line := range strings.Lines(text) {
		whole.WriteString("    " + strings.TrimSuffix(line, "\n") + "\n")
	}
	for _, path := range attachments {
		whole.WriteString(s.paint(faint, "  + "+scrub.Line(path)) + "\n")
	}
	_, err := io.WriteString(s, whole.String())
	return err
}

// stream is like exact, for content that a pipe can take as it comes.
func (s screen) stream(content io.Reader) error {
	if !s.terminal {
		_, err := io.Copy(s, content)
		return err
	}
	text, err := io.ReadAll(content)
	return cmp.Or(err, s.exact(string(text)))
}
