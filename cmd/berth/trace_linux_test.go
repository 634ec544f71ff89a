package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/want"
)

// systemCall is one call in the output of `strace -f -y`. It began on one line and ended on that or a later one.
type systemCall struct {
	name, file, text string
	began, ended     int
	succeeded        bool
}

type trace []systemCall

var (
	callBegins  = regexp.MustCompile(`^(\d+) +(\w+)\((?:\d+<([^>]*)>)?(.*)`)
	callResumes = regexp.MustCompile(`^(\d+) +<\.\.\. \w+ resumed>`)
	callSuccess = regexp.MustCompile(`\) += \d+$`)
	nextBuffer  = regexp.MustCompile(`", iov_len=\d+}, {iov_base="`)
	quotedPath  = regexp.MustCompile(`"(/[^"]*)"`)
)

func readTrace(output string) (calls trace) {
	underWay := map[string]int{}
	for number, line := range strings.Split(output, "\n") {
		var thread string
		if match := callBegins.FindStringSubmatch(line); match != nil {
			thread, underWay[match[1]] = match[1], len(calls)
			text := strings.ReplaceAll(nextBuffer.ReplaceAllString(match[4], ""), `\"`, `"`)
			calls = append(calls, systemCall{name: match[2], file: match[3], text: text, began: number})
		} else if match := callResumes.FindStringSubmatch(line); match != nil {
			thread = match[1]
		} else {
			continue
		}
		call := &calls[underWay[thread]]
		call.ended, call.succeeded = number, callSuccess.MatchString(line[max(0, len(line)-80):])
	}
	return calls
}

func (calls trace) first(fits func(systemCall) bool) (systemCall, bool) {
	if i := slices.IndexFunc(calls, fits); i >= 0 {
		return calls[i], true
	}
	return systemCall{}, false
}

func (c systemCall) writes(text string) bool {
	return strings.Contains(c.name, "write") && strings.Contains(c.text, text)
}

// syncedBetween reports whether a sync of the file began after one call had ended, and ended well before another began.
func (calls trace) syncedBetween(file string, after, before systemCall) bool {
	return slices.ContainsFunc(calls, func(c systemCall) bool {
		return (c.name == "fsync" || c.name == "fdatasync") && c.file == file && c.succeeded && after.ended < c.began && c.ended < before.began
	})
}

func (calls trace) commitWith(mark string) (systemCall, bool) {
	return calls.first(func(c systemCall) bool { return c.writes(mark) && c.succeeded && strings.HasSuffix(c.file, ".blk") })
}

// checkAnswer wants the commit that holds the mark on disk before any socket is told the mark or the answer.
func (calls trace) checkAnswer(mark, answer string) error {
	commit, found := calls.commitWith(mark)
	if !found {
		return fmt.Errorf("%s was never written to the log", mark)
	}
	answered := false
	for _, c := range calls {
		if !strings.HasPrefix(c.file, "socket:") || !c.writes(answer) && !c.writes(mark) {
			continue
		}
		if answered = answered || c.writes(answer); !calls.syncedBetween(commit.file, commit, c) {
			return fmt.Errorf("%s was told on line %d, with no sync since its write on line %d", mark, c.began+1, commit.ended+1)
		}
	}
	if !answered {
		return fmt.Errorf("%s was never answered", mark)
	}
	return nil
}

// checkNamedFile wants the commit that holds the mark to name a file in the folder, whose content and name were on disk
// before that commit was written.
func (calls trace) checkNamedFile(mark, folder string) error {
	commit, _ := calls.commitWith(mark)
	for _, rename := range calls {
		if !strings.HasPrefix(rename.name, "rename") || !rename.succeeded {
			continue
		}
		paths := quotedPath.FindAllStringSubmatch(rename.text, 2)
		if len(paths) < 2 || !strings.HasPrefix(paths[1][1], folder+"/") || !strings.Contains(commit.text, filepath.Base(paths[1][1])) {
			continue
		}
		staged, final := paths[0][1], paths[1][1]
		var failure error
		for _, c := range calls {
			if c.writes("") && c.file == staged && !calls.syncedBetween(staged, c, rename) {
				failure = fmt.Errorf("%s got its name before its content was synced", final)
			}
		}
		return errors.Join(failure, calls.checkName(final, rename, commit))
	}
	return fmt.Errorf("the commit with %s names no file in %s", mark, folder)
}

// checkName wants a name that one call has made, and those of the new folders above it, on disk before another call.
func (calls trace) checkName(path string, made, before systemCall) error {
	folder := filepath.Dir(path)
	if !calls.syncedBetween(folder, made, before) {
		return fmt.Errorf("the name %s was not synced between lines %d and %d", path, made.ended+1, before.began+1)
	}
	mkdir, isNew := calls.first(func(c systemCall) bool {
		return c.name == "mkdirat" && c.succeeded && strings.Contains(c.text, `"`+folder+`"`)
	})
	if !isNew {
		return nil
	}
	return calls.checkName(folder, mkdir, before)
}

func TestTheCheckOfATraceNoticesEachWrongOrder(t *testing.T) {
	steps := map[rune]string{
		'd': `7 mkdirat(AT_FDCWD</>, "/h/blobs/k", 0700) = 0`,
		'D': `7 fsync(5</h/blobs>) = 0`,
		'b': `7 write(5</h/blobs/k/.staged>, "\0\1", 2) = 2`,
		'B': `7 fsync(5</h/blobs/k/.staged>) = 0`,
		'r': `7 renameat(AT_FDCWD</>, "/h/blobs/k/.staged", AT_FDCWD</>, "/h/blobs/k/9f3c") = 0`,
		'R': `7 fsync(5</h/blobs/k>) = 0`,
		'w': `7 pwrite64(3</h/log/1.blk>, "{\"id\":\"mark\",\"blob\":\"9f3c\"}", 27, 0) = 27`,
		'v': `7 pwrite64(3</h/log/1.blk>, "{\"id\":\"mark\",\"blob\":\"9f3c\"}", 27, 0 <unfinished ...>`,
		'V': `7 <... pwrite64 resumed>) = 27`,
		's': `8 fsync(3</h/log/1.blk>)      = 0`,
		'(': `8 fsync(3</h/log/1.blk> <unfinished ...>`,
		')': `8 <... fsync resumed>)        = 0`,
		'e': `8 fsync(3</h/log/1.blk>)      = -1 EIO (Input/output error)`,
		'o': `8 fsync(4</h/log/2.blk>)      = 0`,
		'a': `9 write(6<socket:[12]>, "{\"position\":2}", 14) = 14`,
		'f': `9 writev(7<socket:[13]>, [{iov_base="{\"id\":\"ma", iov_len=9}, {iov_base="rk\"}", iov_len=4}], 2) = 13`,
	}
	for order, complaint := range map[string]string{
		"dDbBrRwsaf": "", "dDbBrRvV()a": "",
		"dDbBrRwa": "no sync", "dDbBrRwas": "no sync", "dDbBrRswa": "no sync", "dDbBrRw(a)": "no sync", "dDbBrRv(V)a": "no sync",
		"dDbBrRwea": "no sync", "dDbBrRwoa": "no sync", "dDbBrRwfsa": "no sync", "dDbBrRsa": "never written", "dDbBrRwsf": "never answered",
		"dDbrRwsa": "before its content", "dDbrBRwsa": "before its content", "dDbBrwsRa": "name /h/blobs/k/9f3c", "dDbBRrwsa": "name /h/blobs/k/9f3c",
		"dbBrRwsa": "name /h/blobs/k was", "wsa": "names no file",
	} {
		var lines []string
		for _, step := range order {
			lines = append(lines, steps[step])
		}
		calls := readTrace(strings.Join(lines, "\n"))
		err := errors.Join(calls.checkAnswer("mark", `"position":2}`), calls.checkNamedFile("mark", "/h/blobs"))
		if complaint == "" {
			want.NoError(t, err)
		} else {
			want.Contains(t, fmt.Sprint(order, ": ", err), complaint)
		}
	}
}
