// Package envfile reads the blocks of an environment, and puts its Dockerfile together.
//
// A block is RUN, ENV and WORKDIR lines, which mean what they do in a Dockerfile. Whatever else a Dockerfile can say is
// refused with its line, and so is any character that a reader would not see.
package envfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/berthworks/berth/events/protocol"
)

// The limits of one block.
const (
	MaxBytes        = 16 << 10
	maxInstructions = 32
)

const (
	remedySubset = "a block has only RUN, ENV and WORKDIR lines, and comments"
	// ownVariable is set by berth alone.
	ownVariable = "SANDBOX_ENVIRONMENT_HASH"
)

var (
	blockName = pattern(`^[a-z0-9][a-z0-9_.-]{0,62}$`)
	heredoc   = pattern(`(^|\s)\d*<<-?["']?[A-Za-z_]`)
)

// Instruction is one line of a block, with the lines that continue it. It has one of Run, Env and Workdir.
type Instruction struct {
	Line    int
	Run     []string
	Env     []Assignment
	Workdir Word
}

// Assignment is one of those of an ENV line.
type Assignment struct {
	Name  string
	Value Word
}

// CheckName refuses what cannot name a block.
func CheckName(name string) error {
	if !blockName().MatchString(name) {
		return protocol.Invalid("name", "use a name such as ffmpeg or 10-rust", "must be 1 to 63 lower-case letters, digits, _, . and -, and start with a letter or digit")
	}
	return nil
}

// Clean checks a block, and returns the text that is kept of it: with no byte order mark, line feeds for line endings,
// and no blank lines around it.
func Clean(text string) (string, error) {
	text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
	if len(text) > MaxBytes {
		return "", protocol.Errorf(protocol.CodeRequestTooLarge, "split it into several blocks", "a block may have %d KiB", MaxBytes>>10)
	}
	if _, err := Parse(text); err != nil { // before the trimming, so that lines are counted as in the user's file
		return "", err
	}
	text = strings.TrimRight(text, " \t\n")
	start := len(text) - len(strings.TrimLeft(text, " \t\n"))
	return text[strings.LastIndexByte(text[:start], '\n')+1:] + "\n", nil
}

func refuse(line int, remedy, format string, args ...any) error {
	return &protocol.Error{Code: protocol.CodeInvalidRequest, Field: "text", Message: fmt.Sprintf("line %d: %s", line, fmt.Sprintf(format, args...)), Remedy: remedy}
}

// Parse returns the instructions of a block.
func Parse(text string) (all []Instruction, _ error) {
	var joined string
	number, first := 0, 0
	for line := range strings.Lines(text) {
		number++
		line = strings.TrimRight(line, " \t\n")
		if err := checkVisible(number, line); err != nil {
			return nil, err
		}
		if start := strings.TrimLeft(line, " \t"); start == "" || start[0] == '#' {
			continue
		}
		line, continues := strings.CutSuffix(line, `\`)
		if first, joined = cmp.Or(first, number), joined+line; continues {
			continue
		}
		instruction, err := parseInstruction(first, strings.Trim(joined, " \t"))
		if err != nil {
			return nil, err
		} else if len(all) == maxInstructions {
			return nil, refuse(first, "join commands with &&, or split the block", "a block may have %d instructions", maxInstructions)
		}
		all, joined, first = append(all, instruction), "", 0
	}
	if first != 0 {
		return nil, refuse(number, "remove the last backslash", "the instruction goes on past the end of the block")
	} else if len(all) == 0 {
		return nil, refuse(max(number, 1), remedySubset, "the block has no instruction")
	}
	return all, nil
}

func checkVisible(number int, line string) error {
	if !utf8.ValidString(line) {
		return refuse(number, "save the block as UTF-8", "the text is not UTF-8")
	}
	for _, c := range line {
		hidden := !unicode.IsPrint(c) || unicode.In(c, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
		if hidden && c != '\t' {
			return refuse(number, "remove it, or have printf write it", "the character %U would not be seen by whoever approves the block", c)
		}
	}
	return nil
}

func parseInstruction(line int, text string) (i Instruction, err error) {
	keyword, rest := text, ""
	if at := strings.IndexAny(text, " \t"); at >= 0 {
		keyword, rest = text[:at], strings.TrimLeft(text[at:], " \t")
	}
	switch keyword, i.Line = strings.ToUpper(keyword), line; {
	case keyword == "FROM":
		err = refuse(line, "remove the line: the base is the image that the box was booted from", "a block cannot have FROM")
	case keyword == "COPY" || keyword == "ADD":
		err = refuse(line, "have a RUN line fetch or write the file", "a block cannot have %s, since a build has no files but its own", keyword)
	case keyword != "RUN" && keyword != "ENV" && keyword != "WORKDIR":
		err = refuse(line, remedySubset, "a block cannot have %.30q", keyword)
	case rest == "":
		err = refuse(line, "add that, or remove the line", "%s needs something after it", keyword)
	case keyword == "RUN":
		i.Run, err = parseRun(line, rest)
	case keyword == "ENV":
		i.Env, err = parseEnv(line, rest)
	default:
		i.Workdir, _, err = parseWord(line, rest, false)
	}
	return i, err
}

func parseRun(line int, text string) (args []string, _ error) {
	switch {
	case strings.HasPrefix(text, "--"):
		return nil, refuse(line, "remove the option", "RUN takes no options here, such as --mount or --network")
	case json.Unmarshal([]byte(text), &args) != nil || text[0] != '[':
		if heredoc().MatchString(text) {
			return nil, refuse(line, "write the file with printf", "RUN takes no here-document")
		}
		return []string{"/bin/sh", "-c", text}, nil
	case len(args) == 0 || args[0] == "" || strings.Contains(strings.Join(args, ""), "\x00"):
		return nil, refuse(line, `write it as ["program", "argument"]`, "RUN needs a program, and arguments without NUL")
	}
	return args, nil
}

func parseEnv(line int, text string) (all []Assignment, err error) {
	for text != "" {
		name := variableName().FindString(text)
		rest, assigns := strings.CutPrefix(text[len(name):], "=")
		// The older form is a name, a space and the rest of the line.
		older := len(all) == 0 && strings.IndexAny(rest, " \t") == 0 && !assigns
		switch {
		case name == "" || !assigns && !older:
			return nil, refuse(line, `write NAME=value or NAME="two words", with letters, digits and _ in the name`, "ENV needs a name and a value")
		case name == ownVariable:
			return nil, refuse(line, "choose another name", "%s is set by berth", name)
		case older:
			rest = strings.TrimLeft(rest, " \t")
		}
		assignment := Assignment{Name: name}
		if assignment.Value, text, err = parseWord(line, rest, !older); err != nil {
			return nil, err
		}
		all = append(all, assignment)
	}
	return all, nil
}
