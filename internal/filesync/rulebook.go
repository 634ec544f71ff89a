package filesync

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/berthworks/berth/internal/hostfs"
)

// rememberedVersions is how many of the box's versions of one .gitignore are recognised when they come back.
const rememberedVersions = 32

var (
	errTooManyRules   = fmt.Errorf("the folder's %s files may have %d MiB together, and those that the box has changed %d MiB; shorten some", ignoreFile, maxRuleBytes>>20, maxBoxRuleBytes>>20)
	errLongIgnoreFile = fmt.Errorf("a %s may have %d KiB at most", ignoreFile, maxIgnoreFile>>10)
)

// rulebook turns the device's .gitignore files into rules. Those files are synced, so it has to know who wrote what: a
// change from the box can ignore more, and only a change on the device can ignore less.
type rulebook struct {
	*rules
	path            string
	reserved, extra []string
	pages           map[string]page // by folder
	size, boxSize   int
	unsaved         bool
	delivery        bool // what changes on the device now is the box's work
}

// page is what is known of one .gitignore.
type page struct {
	text  string     // as it last was on the device
	own   []string   // the lines that the person wrote and has not taken out
	added [][]string // the new lines of each change from the box, with that change's exceptions
	// fromBox holds digests of the box's texts, so that one which git stashes and brings back is still the box's.
	fromBox []string
}

func openRulebook(path string, folds bool, reserved, extra []string) (*rulebook, error) {
	b := &rulebook{rules: newRules(folds, reserved, extra), path: path, reserved: reserved, extra: extra, pages: map[string]page{}}
	stored, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return b, nil
	} else if err != nil {
		return nil, err
	}
	d, _, whole := cutRecord(stored)
	b.delivery = whole && d.flag()
	for whole && d.more() {
		b.put(d.text(), page{text: d.text(), own: d.texts(), added: d.lists(), fromBox: d.texts()})
	}
	if !whole || d.err != nil {
		// Going on without it could hand the box what it was kept from.
		return nil, fmt.Errorf("%s is damaged; check the folder's %s files, then pair it again", path, ignoreFile)
	}
	b.unsaved = false
	return b, nil
}

func (b *rulebook) save() error {
	if !b.unsaved {
		return nil
	}
	m := message(nil).flag(b.delivery)
	for folder, p := range b.pages {
		m = m.text(folder).text(p.text).texts(p.own).lists(p.added).texts(p.fromBox)
	}
	err := hostfs.WriteFile(b.path, record(m), 0o600)
	b.unsaved = err != nil
	return err
}

func (p page) weight(folder string) (all, box int) {
	if p.text == "" && len(p.fromBox) == 0 {
		return 0, 0
	}
	all = len(message(nil).text(folder).text(p.text).texts(p.own).lists(p.added).texts(p.fromBox))
	if len(p.fromBox) > 0 {
		box = all
	}
	return all, box
}

func (b *rulebook) put(folder string, p page) {
	old := b.pages[folder]
	oldSize, oldBoxSize := old.weight(folder)
	size, boxSize := p.weight(folder)
	b.size, b.boxSize, b.unsaved = b.size+size-oldSize, b.boxSize+boxSize-oldBoxSize, true
	if b.pages[folder] = p; size == 0 {
		delete(b.pages, folder)
	}
	if !slices.Equal(old.own, p.own) || !slices.EqualFunc(old.added, p.added, slices.Equal) {
		b.set(folder, p.own, p.added)
	}
}

// loosens reports whether a text that was found on the device lacks lines that the last one had.
func (b *rulebook) loosens(folder, text string) bool {
	p := b.pages[folder]
	return p.text != text && len(without(patternLines(p.text), patternLines(text))) > 0
}

// observe takes note of a folder's .gitignore as it is on the device. A missing one is empty.
func (b *rulebook) observe(folder, text string) error {
	p := b.pages[folder]
	switch {
	case p.text == text:
		return nil
	case b.delivery || slices.Contains(p.fromBox, digestOf(text)):
		p = p.afterBox(text)
	default:
		p = p.afterPerson(text)
	}
	if !b.hasRoom(folder, p) {
		return errTooManyRules
	}
	b.put(folder, p)
	return nil
}

func (b *rulebook) hasRoom(folder string, p page) bool {
	before, _ := b.pages[folder].weight(folder)
	after, _ := p.weight(folder)
	return b.size-before+after <= maxRuleBytes
}

// expect must succeed before the box's version of a .gitignore, or its deletion, reaches the device's folder.
func (b *rulebook) expect(folder, text string) error {
	old := b.pages[folder]
	next := old.afterBox(text)
	if !b.hasRoom(folder, next) {
		return errTooManyRules
	}
	b.put(folder, next)
	err := errTooManyRules
	if b.boxSize <= maxBoxRuleBytes {
		err = b.save()
	}
	if err != nil {
		b.put(folder, old)
	}
	return err
}

// ExpectDelivery must come, with no Run, before anything else writes the box's work into the device's folder. Until the
// next Run has scanned, changes to .gitignore files count as the box's, and so cannot lay an ignored file open.
func (s *Session) ExpectDelivery(ctx context.Context) error {
	if err := s.takeTurn(ctx); err != nil {
		return err
	}
	defer s.endTurn()
	s.book.delivery, s.book.unsaved = true, true
	return s.book.save()
}

func (p page) afterBox(text string) page {
	digest := digestOf(text)
	p.text, p.fromBox = text, append(without(p.fromBox, []string{digest}), digest)
	p.fromBox = p.fromBox[max(0, len(p.fromBox)-rememberedVersions):]
	known := slices.DeleteFunc(slices.Concat(p.own, slices.Concat(p.added...)), isException)
	if fresh := without(patternLines(text), known); ignoresAny(fresh) {
		p.added = append(slices.Clone(p.added), fresh)
	}
	return p
}

// afterPerson follows only the lines that changed, so an edit does not adopt what the box did to the rest.
func (p page) afterPerson(text string) page {
	before, now := patternLines(p.text), patternLines(text)
	gone, fresh := without(before, now), without(now, before)
	if slices.Equal(p.own, before) {
		p.own = now
	} else {
		p.own = append(without(p.own, gone), without(fresh, p.own)...)
	}
	exceptions := slices.DeleteFunc(fresh, func(line string) bool { return !isException(line) })
	var added [][]string
	for _, lines := range p.added {
		if lines = append(without(lines, gone), exceptions...); ignoresAny(lines) {
			added = append(added, lines)
		}
	}
	p.text, p.added = text, added
	return p
}

// forgetUnless drops the pages of folders that are gone, but none that the box has had a hand in.
func (b *rulebook) forgetUnless(exists func(folder string) bool) {
	for folder, p := range b.pages {
		if len(p.fromBox) == 0 && !exists(folder) {
			b.put(folder, page{})
		}
	}
}

// kept lists the lines that still count although the box took them out.
func (b *rulebook) kept() (list []string) {
	for _, folder := range slices.Sorted(maps.Keys(b.pages)) {
		if p := b.pages[folder]; len(p.fromBox) > 0 {
			written := patternLines(p.text)
			for _, line := range p.own {
				if lifted, is := strings.CutPrefix(line, "!"); is {
					written = append(written, lifted)
				}
			}
			for _, line := range without(slices.Concat(p.own, slices.Concat(p.added...)), written) {
				if !isException(line) && len(list) < maxListed {
					list = append(list, printable(join(folder, ignoreFile))+": "+printable(clip(line)))
				}
			}
		}
	}
	return list
}

func isException(line string) bool { return strings.HasPrefix(line, "!") }

func ignoresAny(lines []string) bool {
	return slices.ContainsFunc(lines, func(line string) bool { return !isException(line) })
}

func digestOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	return string(sum[:])
}

func without(lines, unwanted []string) []string {
	drop := make(map[string]bool, len(unwanted))
	for _, line := range unwanted {
		drop[line] = true
	}
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return drop[line] })
}
