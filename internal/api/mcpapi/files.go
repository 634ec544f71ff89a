package mcpapi

import (
	"bytes"
	"context"
	"encoding/base64"
	"io"
	"path"
	"strings"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
)

const (
	// maxRead bounds a file that is read, since all of it passes by for each page.
	maxRead = 64 << 20
	// maxEdited bounds a file that is edited, before and after.
	maxEdited = 4 << 20

	newFileMode = 0o644
)

func addFileTools(t toolbox) {
	offer(t, about{"sandbox_read_file", "Read a file", reads, boxToken,
		"Read a file in a box, up to 32 KiB at a time. If there is more, the note says so and gives the next offset."}, (*agent).readFile)
	offer(t, about{"sandbox_write_file", "Write a file", destroys, boxToken,
		"Create or replace a file in a box in one step, creating its parent folders. One that is there keeps its permissions."}, (*agent).writeFile)
	offer(t, about{"sandbox_edit_file", "Edit a file", destroys, boxToken,
		"Replace exact text in a file. It must occur just once, unless replaceAll is set; otherwise nothing changes."}, (*agent).editFile)
	offer(t, about{"sandbox_list_files", "List a folder", reads, boxToken,
		"List what a folder in a box holds, in order and with hidden files. To search, use sandbox_exec with find or grep."}, (*agent).listFiles)
}

type pathInput struct {
	target
	Path string `json:"path" jsonschema:"Absolute, or from /workspace."`
}

func (a *agent) transferOf(ctx context.Context, in pathInput) (service.Transfer, error) {
	box, err := a.enter(ctx, in.Box)
	return service.Transfer{PathRequest: protocol.PathRequest{Box: box.ID, Path: in.Path}, Mode: newFileMode}, err
}

// download refuses a file of more than so many bytes, also one that grows or lies about its size.
func (a *agent) download(ctx context.Context, t service.Transfer, most int64, to io.Writer) (protocol.FileInfo, error) {
	tooLarge := protocol.Errorf(protocol.CodeRequestTooLarge, "use sandbox_exec, with a program such as tail, grep or sed",
		"%.200q has more than the %d MiB that this tool takes", t.Path, most>>20)
	info, err := a.service.Stat(ctx, a.caller, t.PathRequest)
	switch {
	case err != nil:
		return info, err
	case info.Kind != protocol.FileRegular:
		return info, protocol.Errorf(protocol.CodeFileRefused, "give the path of a file; sandbox_list_files lists a folder", "%.200q is not a regular file", t.Path)
	case info.Size > most:
		return info, tooLarge
	}
	return info, a.service.Download(ctx, a.caller, t, &bounded{to, most, tooLarge})
}

type bounded struct {
	to       io.Writer
	left     int64
	tooLarge error
}

func (b *bounded) Write(p []byte) (int, error) {
	if b.left -= int64(len(p)); b.left < 0 {
		return 0, b.tooLarge
	}
	return b.to.Write(p)
}

type readInput struct {
	pathInput
	Offset uint32 `json:"offset,omitzero" jsonschema:"The first line to give, from 1. With base64, the first byte, from 0."`
	Limit  uint32 `json:"limit,omitzero" jsonschema:"The most lines to give. With base64, bytes."`
	Base64 bool   `json:"base64,omitzero" jsonschema:"Give the exact bytes, in base64."`
}

type filePage struct {
	Content    string `json:"content"`
	Bytes      int64  `json:"bytes" jsonschema:"The size of the whole file."`
	Lines      int64  `json:"lines" jsonschema:"How many the whole file has."`
	NextOffset int64  `json:"nextOffset,omitzero" jsonschema:"Set when there is more."`
	Note       string `json:"note,omitempty"`
}

// window keeps a page of a file that passes by, and a byte more to tell where a character ends.
type window struct {
	firstLine, firstByte int64 // from 0
	kept                 []byte
	// keptFrom is the place in the file of what is kept.
	keptFrom, size, lines int64
	inLine                bool
}

func (w *window) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		if !w.inLine {
			w.lines++
		}
		if skip := max(w.firstByte-w.size, 0); w.lines > w.firstLine && skip < int64(len(line)) {
			if len(w.kept) == 0 {
				w.keptFrom = w.size + skip
			}
			w.kept = append(w.kept, line[skip:][:min(len(line[skip:]), maxPage+1-len(w.kept))]...)
		}
		w.size, w.inLine = w.size+int64(len(line)), line[len(line)-1] != '\n'
	}
	return len(p), nil
}

func (a *agent) readFile(ctx context.Context, in readInput) (filePage, error) {
	w := window{firstLine: max(int64(in.Offset)-1, 0)}
	if in.Base64 {
		w = window{firstByte: int64(in.Offset)}
	}
	t, err := a.transferOf(ctx, in.pathInput)
	if err == nil {
		_, err = a.download(ctx, t, maxRead, &w)
	}
	if err != nil {
		return filePage{}, err
	}
	limit := maxPage
	if in.Limit > 0 && in.Limit < maxPage {
		limit = int(in.Limit)
	}
	var n notes
	page := filePage{Bytes: w.size, Lines: w.lines}
	if in.Base64 {
		data := w.kept[:min(len(w.kept), limit)]
		if page.Content = base64.StdEncoding.EncodeToString(data); len(data) < len(w.kept) {
			page.NextOffset = w.firstByte + int64(len(data))
		}
	} else {
		data, lines := w.wholeLines(limit, &n)
		if page.Content = n.text("The file", data); w.firstLine+lines < w.lines {
			page.NextOffset = w.firstLine + lines + 1
		}
	}
	if page.NextOffset > 0 {
		n.addf("Cut: the file has %d lines and %d bytes. Call again with offset %d for more.", w.lines, w.size, page.NextOffset)
	} else if len(w.kept) == 0 && w.size > 0 {
		n.addf("The offset is past the end of the file.")
	}
	page.Note = n.String()
	return page, nil
}

// wholeLines returns those that fit a page, or else the start of the first.
func (w *window) wholeLines(limit int, n *notes) (data []byte, lines int64) {
	end := 0
	for line := range bytes.Lines(w.kept) {
		if end+len(line) > maxPage || lines == int64(limit) {
			break
		}
		end, lines = end+len(line), lines+1
	}
	if lines == 0 && len(w.kept) > 0 {
		end, lines = runeStart(w.kept, maxPage), 1
		n.addf("Line %d is cut after %d bytes: for its rest, call again with base64 set and offset %d.", w.firstLine+1, end, w.keptFrom+int64(end))
	}
	return w.kept[:end], lines
}

// lockFile makes changes to one file take turns, as a model may ask for several at once.
func (d *Door) lockFile(ctx context.Context, file protocol.PathRequest) (unlock func(), _ error) {
	if !path.IsAbs(file.Path) {
		file.Path = "/workspace/" + file.Path
	}
	file.Path = path.Clean(file.Path)
	for done := make(chan struct{}); ; {
		other, taken := d.editing.LoadOrStore(file, done)
		if !taken {
			return func() {
				d.editing.Delete(file)
				close(done)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

type writeInput struct {
	pathInput
	Content    string `json:"content"`
	Base64     bool   `json:"base64,omitzero" jsonschema:"The content is in base64."`
	Executable bool   `json:"executable,omitzero" jsonschema:"Let it be run as a program."`
}

type writtenFile struct {
	Bytes int64 `json:"bytes" jsonschema:"The file's size now."`
}

func (a *agent) writeFile(ctx context.Context, in writeInput) (out writtenFile, err error) {
	content := []byte(in.Content)
	if in.Base64 {
		if content, err = base64.StdEncoding.DecodeString(in.Content); err != nil {
			return out, protocol.Invalid("content", "use standard base64 with padding, or leave base64 out for text", "is not base64: %v", err)
		}
	}
	t, err := a.transferOf(ctx, in.pathInput)
	if err != nil {
		return out, err
	}
	unlock, err := a.lockFile(ctx, t.PathRequest)
	if err != nil {
		return out, err
	}
	defer unlock()
	// What keeps it from looking will fail the write too.
	if existing, _ := a.service.Stat(ctx, a.caller, t.PathRequest); existing.Kind == protocol.FileRegular {
		t.Mode = existing.Mode
	}
	if in.Executable {
		t.Mode |= 0o111
	}
	written, err := a.service.Upload(ctx, a.caller, t, bytes.NewReader(content))
	return writtenFile{written.Size}, err
}

type editInput struct {
	pathInput
	OldText    string `json:"oldText" jsonschema:"Exactly as the file has it, with its white space."`
	NewText    string `json:"newText"`
	ReplaceAll bool   `json:"replaceAll,omitzero"`
}

type editedFile struct {
	writtenFile
	Replaced int `json:"replaced"`
}

func (a *agent) editFile(ctx context.Context, in editInput) (out editedFile, _ error) {
	if in.OldText == "" {
		return out, protocol.Invalid("oldText", "give the text to replace; sandbox_write_file writes a whole file", "is empty")
	}
	t, err := a.transferOf(ctx, in.pathInput)
	if err != nil {
		return out, err
	}
	unlock, err := a.lockFile(ctx, t.PathRequest)
	if err != nil {
		return out, err
	}
	defer unlock()
	var content strings.Builder
	info, err := a.download(ctx, t, maxEdited, &content)
	if err != nil {
		return out, err
	}
	text := content.String()
	count := strings.Count(text, in.OldText)
	switch {
	case count == 0:
		return out, protocol.Invalid("oldText", "read the file again, and copy the text with its white space and line endings", "is not in %.200q", in.Path)
	case !in.ReplaceAll && strings.Contains(text[strings.Index(text, in.OldText)+1:], in.OldText):
		return out, protocol.Invalid("oldText", "add the lines around it until it is unique, or set replaceAll", "is in %.200q %d times", in.Path, max(count, 2))
	case int64(len(text))+int64(count)*int64(len(in.NewText)-len(in.OldText)) > maxEdited:
		return out, protocol.Errorf(protocol.CodeRequestTooLarge, "use sandbox_exec, with a program such as sed", "the file would have more than the %d MiB that this tool takes", maxEdited>>20)
	}
	t.Mode = info.Mode
	written, err := a.service.Upload(ctx, a.caller, t, strings.NewReader(strings.ReplaceAll(text, in.OldText, in.NewText)))
	return editedFile{writtenFile{written.Size}, count}, err
}
