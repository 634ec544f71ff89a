package audit

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// asText undoes a byte order mark, and the UTF-16 in which PowerShell saves a program's output.
func asText(r io.Reader) io.Reader {
	buffered := bufio.NewReader(r)
	start, _ := buffered.Peek(3) // an error comes again with the next read
	switch {
	case bytes.HasPrefix(start, []byte("\ufeff")):
		_, _ = buffered.Discard(3)
	case bytes.HasPrefix(start, []byte("\xff\xfe")):
		_, _ = buffered.Discard(2)
		return &wideText{from: buffered, order: binary.LittleEndian}
	case bytes.HasPrefix(start, []byte("\xfe\xff")):
		_, _ = buffered.Discard(2)
		return &wideText{from: buffered, order: binary.BigEndian}
	}
	return buffered
}

// wideText reads UTF-16 as UTF-8. The library for that has an init, which every start of berth would pay for.
type wideText struct {
	from    io.Reader
	order   binary.ByteOrder
	unit    [2]byte
	decoded bytes.Buffer
}

func (w *wideText) Read(p []byte) (int, error) {
	for w.decoded.Len() < len(p) {
		c, err := w.next()
		if utf16.IsSurrogate(c) {
			low, _ := w.next()
			c = utf16.DecodeRune(c, low)
		}
		switch {
		case errors.Is(err, io.EOF):
			return w.decoded.Read(p)
		case errors.Is(err, io.ErrUnexpectedEOF):
			c = utf8.RuneError
		case err != nil:
			return 0, err
		}
		w.decoded.WriteRune(c)
	}
	return w.decoded.Read(p)
}

func (w *wideText) next() (rune, error) {
	if _, err := io.ReadFull(w.from, w.unit[:]); err != nil {
		return 0, err
	}
	return rune(w.order.Uint16(w.unit[:])), nil
}

func newDecoder(text string) *jsontext.Decoder { return jsontext.NewDecoder(strings.NewReader(text)) }

// lines reads those that are not blank, without the space around them.
type lines struct {
	scanner *bufio.Scanner
	number  int // of the latest, as an editor counts; past the end, of the one that is missing
}

func newLines(r io.Reader) *lines {
	scanner := bufio.NewScanner(asText(r))
	scanner.Buffer(make([]byte, 256<<10), maxLine)
	return &lines{scanner: scanner}
}

// next returns io.EOF after the last. A line is valid until the next call.
func (l *lines) next() ([]byte, error) {
	for blank := 0; ; blank++ {
		// After a failed read the scanner still yields the start of a line, which would look like a changed one.
		if !l.scanner.Scan() || l.scanner.Err() != nil {
			err := l.scanner.Err()
			if err == nil {
				err, blank = io.EOF, 0
			}
			l.number += blank + 1
			return nil, err
		}
		if line := bytes.Trim(l.scanner.Bytes(), " \t\r"); len(line) > 0 {
			l.number += blank + 1
			return line, nil
		}
	}
}

// whyNoExport says what a file is whose first line is not an opening.
func whyNoExport(line []byte) error {
	starts := func(prefix string) bool { return bytes.HasPrefix(line, []byte(prefix)) }
	switch {
	case starts(`{"position":`) && bytes.Contains(line, []byte(`"proof":`)), starts(`{"contents":`), starts(`{"closing":`):
		return errors.New("the opening line is missing")
	case starts(`{"berthAudit":`):
		return errors.New("the opening line was changed, reformatted or cut short")
	case string(line) == "{", starts("["), starts("{") && bytes.Contains(line, []byte(`"berthAudit"`)):
		return errors.New("this is not an export as berth writes it, one value to a line: if it was one, it has been pretty-printed or reformatted")
	case starts(`{"id":`):
		return errors.New("this is not an export: the output of `berth events` has no proofs")
	case starts(originOf("")), starts(`{"key":`):
		return errors.New("this is not an export, but a key or a checkpoint")
	case starts("\x1f\x8b"), starts("PK\x03\x04"), starts("\x28\xb5\x2f\xfd"):
		return errors.New("this is a compressed file, which has to be unpacked first")
	}
	return errors.New("this is not an export, whose first line has the field berthAudit")
}
