package e2b

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/berthworks/berth/events/protocol"
)

// daemon is E2B's own program in a sandbox. All that berth asks of it is done as root.
type daemon struct {
	http           *http.Client
	url, id, token string
}

func (b *box) daemon(s sandbox) (daemon, error) {
	if !isToken(s.AccessToken) {
		return daemon{}, protocol.Errorf(protocol.CodeProviderFailed, "build the template again, which gives it E2B's current daemon",
			"the sandbox has no usable access token, so anyone could run commands in it")
	}
	at, err := b.cloud.hosts.daemon(s.ID, s.Domain)
	return daemon{http: b.cloud.http, url: at, id: s.ID, token: s.AccessToken}, err
}

func (d daemon) post(ctx context.Context, path, media string, body io.Reader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.url+path, body)
	if err != nil {
		return nil, err
	}
	for name, value := range map[string]string{"E2b-Sandbox-Id": d.id, "E2b-Sandbox-Port": daemonPort, "X-Access-Token": d.token, "Content-Type": media} {
		request.Header.Set(name, value)
	}
	if strings.HasPrefix(path, processService) {
		request.SetBasicAuth("root", "")
		request.Header.Set("Connect-Protocol-Version", "1")
		request.Header.Set("Keepalive-Ping-Interval", strconv.Itoa(int(keepalive.Seconds())))
	}
	return send(d.http, request, d.token)
}

const processService = "/process.Process/"

func (d daemon) call(ctx context.Context, method string, request, into any) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	encoded, _ := json.Marshal(request) // it has only maps of plain values
	response, err := d.post(ctx, processService+method, "application/json", bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	return decode(ctx, response, into)
}

// The tags of berth's processes. The guest's is followed by its boot.
const (
	guestTag = "berth-guest-"
	relayTag = "berth-relay"
)

type processList []struct {
	PID uint32 `json:"pid"`
	Tag string `json:"tag"`
}

func (d daemon) processes(ctx context.Context) (processList, error) {
	var answer *struct {
		Processes processList `json:"processes"`
	}
	if err := d.call(ctx, "List", struct{}{}, &answer); err != nil {
		return nil, err
	} else if answer == nil {
		return nil, errMalformed
	}
	return answer.Processes, nil
}

// boot returns that of the guest, or "" if none runs.
func (all processList) boot() string {
	for _, p := range all {
		if boot, is := strings.CutPrefix(p.Tag, guestTag); is && isName(boot, "") {
			return boot
		}
	}
	return ""
}

func selector(pid uint32) map[string]any { return map[string]any{"pid": pid} }

func (d daemon) kill(ctx context.Context, pid uint32) error {
	return d.call(ctx, "SendSignal", map[string]any{"process": selector(pid), "signal": "SIGNAL_SIGKILL"}, nil)
}

// upload writes content to a path as a gzip file. Only a form does that on every version of the daemon.
func (d daemon) upload(ctx context.Context, path string, content io.Reader) error {
	body, pipe := io.Pipe()
	form, packed := multipart.NewWriter(pipe), make(chan struct{})
	go func() {
		defer close(packed)
		part, err := form.CreateFormFile("file", path)
		if err == nil {
			packer, _ := gzip.NewWriterLevel(part, gzip.BestSpeed) // which is a level
			_, err = io.Copy(packer, content)
			err = errors.Join(err, packer.Close(), form.Close())
		}
		pipe.CloseWithError(err)
	}()
	defer func() {
		_ = body.Close()
		<-packed
	}()
	response, err := d.post(ctx, "/files?"+url.Values{"path": {path}, "username": {"root"}}.Encode(), form.FormDataContentType(), body)
	if err != nil {
		return err
	}
	return decode(ctx, response, nil)
}
