package inject

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
)

const (
	// minMasked is the shortest value that is masked. Shorter ones would turn up in all kinds of content by chance.
	minMasked = 8
	// minHeld is the shortest start of a value that is held back until more has come. Holding back a single byte would
	// stall a conversation whose message happened to end in it.
	minHeld    = 4
	maskBuffer = 32 << 10
)

// masks are the forms in which a host might echo a secret. Each is overwritten with as many asterisks, which keeps
// lengths and offsets true.
type masks [][]byte

func (m *masks) add(forms ...string) {
	for _, form := range forms {
		if len(form) >= minMasked && !slices.ContainsFunc(*m, func(known []byte) bool { return string(known) == form }) {
			*m = append(*m, []byte(form))
		}
	}
	// Or a short one could break up a long one that holds it, and leave the rest of that showing.
	slices.SortFunc(*m, func(a, b []byte) int { return len(b) - len(a) })
}

func (m *masks) addValue(value string) { m.add(spellings(value)...) }

func (m masks) apply(data []byte) {
	for _, form := range m {
		for rest := data; ; {
			at := bytes.Index(rest, form)
			if at < 0 {
				break
			}
			copy(rest[at:], bytes.Repeat([]byte("*"), len(form)))
			rest = rest[at+len(form):]
		}
	}
}

func (m masks) text(text string) string {
	data := []byte(text)
	m.apply(data)
	return string(data)
}

func (m masks) header(header http.Header) {
	for name, values := range header {
		if slices.ContainsFunc(m, func(form []byte) bool { return strings.Contains(strings.ToLower(name), strings.ToLower(string(form))) }) {
			delete(header, name)
		}
		for i, value := range values {
			values[i] = m.text(value)
		}
	}
}

// begun returns the length of the longest end of data that a form starts with.
func (m masks) begun(data []byte) (longest int) {
	for _, form := range m {
		for n := min(len(form)-1, len(data)); n > longest; n-- {
			if bytes.HasPrefix(form, data[len(data)-n:]) {
				longest = n
			}
		}
	}
	return longest
}

// maskedReader masks a stream however it is cut into reads, but for fewer than minHeld bytes at the start of a form.
type maskedReader struct {
	from  io.Reader
	masks masks
	// buffer[given:ready] is to be handed out, and buffer[keep:] may be the start of a form.
	buffer             []byte
	given, ready, keep int
	err                error
}

func (r *maskedReader) Read(p []byte) (int, error) {
	for r.given == r.ready && r.err == nil {
		r.fill()
	}
	n := copy(p, r.buffer[r.given:r.ready])
	if r.given += n; n == 0 {
		return 0, r.err
	}
	return n, nil
}

func (r *maskedReader) fill() {
	kept := copy(r.buffer, r.buffer[r.keep:])
	r.given = max(r.given-r.keep, 0)
	r.buffer = slices.Grow(r.buffer[:kept], maskBuffer)
	var n int
	n, r.err = r.from.Read(r.buffer[kept : kept+maskBuffer])
	r.buffer = r.buffer[:kept+n]
	r.masks.apply(r.buffer)
	begun := r.masks.begun(r.buffer)
	r.keep, r.ready = len(r.buffer)-begun, len(r.buffer)
	if begun >= minHeld && r.err != io.EOF { //nolint:errorlint // only io.EOF itself ends a stream whole
		r.ready = max(r.keep, r.given)
	}
}
