package e2bapi

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
)

const (
	octetStream    = "application/octet-stream"
	headerMetadata = "X-Metadata-"
	newFileMode    = 0o644
	maxUploaded    = 10_000 // files in one request
)

// peer moves content to or from a caller, who may stall for bodyTimeout at a time. A transfer keeps its box from pausing.
type peer struct {
	control *http.ResponseController
	ended   context.Context
}

func peerOf(w http.ResponseWriter, v visit) peer {
	return peer{http.NewResponseController(w), v.caller.Ended()}
}

func (p peer) patiently(setDeadline func(time.Time) error, move func([]byte) (int, error), data []byte) (int, error) {
	_ = setDeadline(time.Now().Add(bodyTimeout))
	if p.ended.Err() != nil { // and that has just put off the cut
		_ = setDeadline(time.Now())
		return 0, context.Cause(p.ended)
	}
	n, err := move(data)
	if err == nil || errors.Is(err, io.EOF) {
		_ = setDeadline(time.Time{})
	}
	return n, err
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (d *door) download(w http.ResponseWriter, r *http.Request, v visit) error {
	name, caller := r.URL.Query().Get("path"), peerOf(w, v)
	if name == "" {
		return errNoPath()
	}
	// Every client offers gzip among others, and compressing is slower than a near network. The SDK's option offers it alone.
	compress, begun := r.Header.Get("Accept-Encoding") == "gzip", false
	var body io.Writer = writerFunc(func(data []byte) (int, error) {
		return caller.patiently(caller.control.SetWriteDeadline, w.Write, data)
	})
	var packer *gzip.Writer
	// Never as a page: the console is served from this origin too.
	w.Header().Set("Content-Type", octetStream)
	w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'")
	w.Header().Set("Cache-Control", "no-store")
	// The status waits for the first byte, so that a failure before it can still be told.
	content := writerFunc(func(data []byte) (int, error) {
		if !begun {
			begun = true
			w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(name)}))
			if compress {
				w.Header().Set("Content-Encoding", "gzip")
				packer, _ = gzip.NewWriterLevel(body, gzip.BestSpeed) // which is a level
				body = packer
			}
		}
		return body.Write(data)
	})
	_, err := inTurn(r.Context(), func() bool { return begun }, func() (any, error) {
		return nil, d.service.Download(r.Context(), v.caller, service.Transfer{PathRequest: v.at(name)}, content)
	})
	if err == nil && packer != nil {
		err = packer.Close()
	}
	if err != nil && begun {
		// Only a broken connection can tell the client that what it has is not the whole.
		_ = caller.control.SetWriteDeadline(time.Now().Add(lastFrameTimeout))
		_ = caller.control.Flush()
		panic(http.ErrAbortHandler)
	}
	return err
}

type writtenFile struct {
	Name     string            `json:"name"`
	Path     string            `json:"path"`
	Type     string            `json:"type"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

func (d *door) upload(w http.ResponseWriter, r *http.Request, v visit) error {
	caller := peerOf(w, v)
	body, err := unpacked(r, readerFunc(func(data []byte) (int, error) {
		return caller.patiently(caller.control.SetReadDeadline, r.Body.Read, data)
	}))
	if err != nil {
		return err
	}
	metadata, attributes := map[string]string{}, map[string]string{}
	for header, values := range r.Header {
		if key, is := strings.CutPrefix(header, headerMetadata); is && key != "" {
			key = strings.ToLower(key)
			metadata[key], attributes[metadataPrefix+key] = values[0], values[0]
		}
	}
	all := newBatch(v.home(), d.ahead, func(name string, content io.Reader) (string, error) {
		return d.store(r.Context(), v, service.Transfer{PathRequest: v.at(name), Mode: newFileMode, KeepMode: true, Metadata: attributes}, content)
	})
	formErr := eachFile(r, body, func(name string, content io.Reader) error {
		if name == "" {
			return errNoPath()
		} else if len(all.files) == maxUploaded {
			return statusError(http.StatusBadRequest, "one request may write %d files, and those have been written; send the rest in another", maxUploaded)
		}
		return all.add(name, blamingSender(content))
	})
	paths, err := all.finish()
	if err = cmp.Or(err, formErr); err != nil {
		return err
	} else if len(paths) == 0 {
		return statusError(http.StatusBadRequest, "the form has no part named file")
	}
	files := make([]writtenFile, len(paths))
	for i, absolute := range paths {
		files[i] = writtenFile{path.Base(absolute), absolute, "file", metadata}
	}
	return writeJSON(w, http.StatusOK, files)
}

func (d *door) store(ctx context.Context, v visit, transfer service.Transfer, content io.Reader) (string, error) {
	var begun atomic.Bool
	written, err := inTurn(ctx, begun.Load, func() (protocol.Written, error) {
		return d.service.Upload(ctx, v.caller, transfer, readerFunc(func(data []byte) (int, error) {
			begun.Store(true)
			return content.Read(data)
		}))
	})
	return written.Path, err
}

func unpacked(r *http.Request, body io.Reader) (io.Reader, error) {
	switch encoding := strings.ToLower(r.Header.Get("Content-Encoding")); encoding {
	case "", "identity":
		return body, nil
	case "gzip":
		unpacker, err := gzip.NewReader(body)
		if err != nil {
			return nil, badBody(err)
		}
		return unpacker, nil
	default:
		return nil, statusError(http.StatusBadRequest, "the content may be encoded with gzip, but not with %.40q", encoding)
	}
}

func eachFile(r *http.Request, body io.Reader, write func(name string, content io.Reader) error) error {
	named := r.URL.Query().Get("path")
	media, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if media == octetStream {
		return write(named, body)
	} else if media != "multipart/form-data" {
		return statusError(http.StatusBadRequest, "send the content as multipart/form-data or %s", octetStream)
	}
	for form, first := multipart.NewReader(body, parameters["boundary"]), true; ; {
		part, err := form.NextRawPart()
		if err == io.EOF { //nolint:errorlint // a form that is cut off gives a wrapped one
			return nil
		} else if err != nil {
			return badBody(err)
		}
		// Part.FileName would drop the folders.
		_, disposition, err := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		switch {
		case err != nil:
			err = badBody(err)
		case disposition["name"] != "file":
			continue
		case named == "":
			err = write(disposition["filename"], part)
		case first:
			err = write(named, part)
		default:
			err = statusError(http.StatusBadRequest, "a path takes one file, and the first has been written; leave the path out to write each by its filename")
		}
		if first = false; err != nil {
			return err
		}
	}
}

// blamingSender makes content that cannot be read a fault of the request, and not of the box.
func blamingSender(content io.Reader) io.Reader {
	return readerFunc(func(data []byte) (int, error) {
		n, err := content.Read(data)
		if err != nil && err != io.EOF && protocol.CodeOf(err) == "" { //nolint:errorlint // only the bare one is an end
			err = badBody(err)
		}
		return n, err
	})
}

func badBody(err error) error {
	return protocol.Errorf(protocol.CodeInvalidRequest, "send it again", "the content is malformed or was cut off: %.200q", err.Error())
}
