package client

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"

	"github.com/go-json-experiment/json"

	"github.com/berthworks/berth/events/protocol"
)

// Stat describes a path in a box.
func (c *Client) Stat(ctx context.Context, at protocol.PathRequest) (protocol.FileInfo, error) {
	return query[protocol.FileInfo](ctx, c, protocol.OpFileStat, at)
}

// ListFiles returns a page of what a folder in a box holds.
func (c *Client) ListFiles(ctx context.Context, r protocol.ListFilesRequest) (protocol.FileList, error) {
	return query[protocol.FileList](ctx, c, protocol.OpFileList, r)
}

// MakeFolder makes a folder in a box, with its parents. One that is there already is protocol.CodeFileExists.
func (c *Client) MakeFolder(ctx context.Context, at protocol.PathRequest) (protocol.FileInfo, error) {
	return command[protocol.FileInfo](ctx, c, protocol.OpFileMkdir, at)
}

// MoveFile gives a file or folder in a box another path.
func (c *Client) MoveFile(ctx context.Context, r protocol.MoveFileRequest) (protocol.FileInfo, error) {
	return command[protocol.FileInfo](ctx, c, protocol.OpFileMove, r)
}

// RemoveFile deletes a file or folder in a box.
func (c *Client) RemoveFile(ctx context.Context, r protocol.RemoveFileRequest) error {
	_, err := command[protocol.Empty](ctx, c, protocol.OpFileRemove, r)
	return err
}

// ReadFile opens a file in a box. The reader returns io.EOF only after the whole of it.
func (c *Client) ReadFile(ctx context.Context, at protocol.PathRequest) (io.ReadCloser, error) {
	return c.download(ctx, protocol.RouteFile+queryOf(at))
}

// ReadTree opens a folder in a box as a tar archive. What comes out of a box is not to be trusted: unpack it with care.
func (c *Client) ReadTree(ctx context.Context, at protocol.PathRequest) (io.ReadCloser, error) {
	return c.download(ctx, protocol.RouteTree+queryOf(at))
}

// WriteFile creates or replaces a file in a box in one step, and creates its parents.
func (c *Client) WriteFile(ctx context.Context, at protocol.PathRequest, mode fs.FileMode, content io.Reader) (protocol.Written, error) {
	return c.WriteFileWithMetadata(ctx, at, mode, nil, content)
}

// WriteFileWithMetadata is WriteFile, and gives the file what protocol.FileInfo.Metadata then shows.
func (c *Client) WriteFileWithMetadata(ctx context.Context, at protocol.PathRequest, mode fs.FileMode, metadata map[string]string, content io.Reader) (protocol.Written, error) {
	how := url.Values{"mode": {strconv.FormatUint(uint64(mode.Perm()), 8)}}
	if len(metadata) > 0 {
		encoded, err := json.Marshal(metadata)
		if err != nil {
			return protocol.Written{}, protocol.Invalid("metadata", "give other bytes in base64", "must have keys and values in UTF-8")
		}
		how.Set("metadata", string(encoded))
	}
	return upload[protocol.Written](ctx, c, protocol.RouteFile+queryOf(at)+"&"+how.Encode(), content)
}

// WriteTree unpacks a tar archive into a folder in a box, and creates that if need be.
func (c *Client) WriteTree(ctx context.Context, at protocol.PathRequest, archive io.Reader) (protocol.Written, error) {
	return upload[protocol.Written](ctx, c, protocol.RouteTree+queryOf(at), archive)
}

func queryOf(at protocol.PathRequest) string {
	values := url.Values{"box": {at.Box}, "path": {at.Path}}
	if at.User != "" {
		values.Set("user", at.User)
	}
	return "?" + values.Encode()
}

func cutOff(err error) error {
	return protocol.Errorf(protocol.CodeTransferFailed, "see with `berth show` that the box is still there, and copy the files again", "the transfer was cut off: %v", err)
}

func (c *Client) download(ctx context.Context, path string) (content io.ReadCloser, err error) {
	err = c.persist(ctx, func() error {
		response, err := c.send(ctx, http.MethodGet, path, "", nil) //nolint:bodyclose // the caller does
		if err == nil {
			content = download{response.Body}
		}
		return err
	})
	return content, err
}

type download struct{ io.ReadCloser }

func (d download) Read(p []byte) (int, error) {
	n, err := d.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = cutOff(err)
	}
	return n, err
}

// upload is tried again only if it never left, since its content cannot be read twice.
func upload[Answer any](ctx context.Context, c *Client, path string, content io.Reader) (written Answer, err error) {
	var final error
	err = c.persist(ctx, func() error {
		response, err := c.send(ctx, http.MethodPut, path, "", io.NopCloser(content))
		if _, neverLeft := errors.AsType[dialError](err); neverLeft {
			return err
		} else if err == nil {
			err = c.readAnswer(response, &written)
		}
		if final = err; err != nil && protocol.CodeOf(err) == "" {
			final = cutOff(err)
		}
		return nil
	})
	return written, errors.Join(err, final)
}
