package e2b

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/workers/provider"
)

const (
	// lease is how long a sandbox runs on after berth's last sign of life. Then E2B pauses it.
	lease = 10 * time.Minute
	// maxPages of 100 sandboxes each make a list.
	maxPages = 200

	keyRemedy = "store a key from E2B's dashboard with `berth secret set NAME`, under the name in config.api_key_ref, or else as " + DefaultKeyName
)

// The keys of a sandbox's metadata. They are plain, so the escaping of a list's filter leaves them as they are.
const (
	markProvider     = "berth_provider"
	markBox          = "berth_box"
	markInstallation = "berth_installation"
	markIncarnation  = "berth_incarnation"
	markLife         = "berth_life"
)

// capWords tell a refusal for an account's cap from one for its rate of requests, or for a lack of rights.
var capWords = []string{"quota", "concurren", "maximum", "limit", "capacity", "billing", "payment", "credit"}

func marksOf(id string, ref provider.Ref) map[string]string {
	return map[string]string{
		markProvider: id, markBox: ref.Box, markInstallation: ref.Installation, markIncarnation: ref.Incarnation, markLife: strconv.Itoa(ref.Life),
	}
}

func refOf(marks map[string]string) (provider.Ref, bool) {
	life, err := strconv.Atoi(marks[markLife])
	ref := provider.Ref{Box: marks[markBox], Installation: marks[markInstallation], Incarnation: marks[markIncarnation], Life: life}
	return ref, err == nil && strconv.Itoa(life) == marks[markLife] && isSound(ref)
}

func isSound(ref provider.Ref) bool {
	const also = "-_ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	return isName(ref.Box, "") && isName(ref.Installation, also) && isName(ref.Incarnation, also) && ref.Life >= 0
}

// sandbox is what the API says of one, in any of its shapes.
type sandbox struct {
	ID          string            `json:"sandboxID"`
	State       string            `json:"state"`
	Metadata    map[string]string `json:"metadata"`
	Domain      string            `json:"domain"`
	AccessToken string            `json:"envdAccessToken"`
}

func (s sandbox) isPaused() bool { return s.State == "paused" }

func (s sandbox) isSound() bool { return isName(s.ID, "") && (s.isPaused() || s.State == "running") }

func (s sandbox) has(marks map[string]string) bool {
	for key, value := range marks {
		if s.Metadata[key] != value {
			return false
		}
	}
	return true
}

// account is the control plane, as one key may use it.
type account struct {
	cloud *cloud
	key   Key
	// box is one whose key this is.
	box string
}

// fingerprint tells whether the key has been replaced.
func (a account) fingerprint() string {
	sum := sha256.Sum256([]byte("berth e2b key\n" + a.key.Value))
	return hex.EncodeToString(sum[:8])
}

func (a account) call(ctx context.Context, method, path string, body, into any) (http.Header, error) {
	limited, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	var content io.Reader
	if body != nil {
		encoded, _ := json.Marshal(body) // it has only maps of plain values
		content = bytes.NewReader(encoded)
	}
	request, err := http.NewRequestWithContext(limited, method, a.cloud.hosts.api+path, content)
	if err != nil {
		return nil, err
	}
	request.Header.Set("X-API-Key", a.key.Value)
	request.Header.Set("Content-Type", "application/json")
	response, err := send(a.cloud.http, request, a.key.Value)
	if err != nil {
		return nil, a.judge(err)
	}
	return response.Header, decode(limited, response, into)
}

// judge makes refusals of the failures that another try would not mend.
func (a account) judge(err error) error {
	f, is := errors.AsType[*failure](err)
	switch {
	case !is:
		return err
	case isQuota(f):
		return protocol.Errorf(protocol.CodeQuotaExceeded, "end some sandboxes, raise the account's limits, or name a second provider", "%v", f)
	case f.status == http.StatusUnauthorized || f.status == http.StatusForbidden && f.own:
		return protocol.Errorf(protocol.CodeProviderFailed, keyRemedy, "the key in the secret %s was refused: %v", a.key.Account, f)
	}
	return err
}

func isQuota(f *failure) bool {
	said := strings.NewReplacer("rate limit", "", "rate-limit", "", "ratelimit", "").Replace(strings.ToLower(f.message))
	namesCap := !strings.Contains(said, "requests") && slices.ContainsFunc(capWords, func(word string) bool { return strings.Contains(said, word) })
	return f.status == http.StatusPaymentRequired || namesCap && (f.status == http.StatusForbidden || f.status == http.StatusTooManyRequests)
}

type page struct {
	sandboxes []sandbox
	next      string
}

func (a account) page(ctx context.Context, marks map[string]string, token string) (p page, _ error) {
	filter, query := url.Values{}, url.Values{"state": {"running,paused"}}
	for key, value := range marks {
		filter.Set(key, value)
	}
	if len(filter) > 0 {
		query.Set("metadata", filter.Encode())
	}
	if token != "" {
		query.Set("nextToken", token)
	}
	header, err := a.call(ctx, http.MethodGet, "/v2/sandboxes?"+query.Encode(), nil, &p.sandboxes)
	if p.next = header.Get("X-Next-Token"); err == nil && (p.sandboxes == nil || len(p.sandboxes) > 1000) {
		err = errMalformed
	}
	return p, err
}

// list returns the sandboxes that have all those marks, newest first. It does not rely on the cloud's filter.
func (a account) list(ctx context.Context, marks map[string]string) (found []sandbox, _ error) {
	var token string
	for range maxPages {
		p, err := a.page(ctx, marks, token)
		if err != nil {
			return nil, err
		}
		for _, s := range p.sandboxes {
			if s.ID == "" || s.has(marks) && !s.isSound() {
				return nil, errMalformed
			}
			if ref, marked := refOf(s.Metadata); marked && s.has(marks) {
				found = append(found, sandbox{ID: s.ID, State: s.State, Metadata: marksOf(marks[markProvider], ref)})
			}
		}
		if token = p.next; token == "" {
			return found, nil
		}
	}
	return nil, fmt.Errorf("E2B's list of sandboxes has more than %d pages", maxPages)
}

func (a account) get(ctx context.Context, id string) (s sandbox, err error) {
	if _, err = a.call(ctx, http.MethodGet, "/sandboxes/"+id, nil, &s); err == nil && (s.ID != id || !s.isSound()) {
		err = errMalformed
	}
	return s, err
}

func (a account) create(ctx context.Context, template string, marks map[string]string, allow []string) (s sandbox, err error) {
	network := map[string]any{"allowPublicTraffic": false}
	body := map[string]any{"templateID": template, "timeout": lease.Seconds(), "autoPause": true, "metadata": marks, "network": network}
	switch {
	case len(allow) == 0:
		body["allow_internet_access"], network["denyOut"] = false, []string{"0.0.0.0/0"}
	case !slices.Contains(allow, "*"):
		network["allowOut"], network["denyOut"] = allow, []string{"0.0.0.0/0"}
	}
	if _, err = a.call(ctx, http.MethodPost, "/v2/sandboxes", body, &s); err == nil && !isName(s.ID, "") {
		err = errMalformed
	}
	return s, err
}

// connect resumes a sandbox if it is paused, with its processes or without.
func (a account) connect(ctx context.Context, id string, memory bool) (s sandbox, err error) {
	body := map[string]any{"timeout": lease.Seconds()}
	if !memory {
		body["memory"] = false
	}
	if _, err = a.call(ctx, http.MethodPost, "/v2/sandboxes/"+id+"/connect", body, &s); err == nil && s.ID != id {
		err = errMalformed
	}
	return s, err
}

func (a account) pause(ctx context.Context, id string, memory bool) error {
	_, err := a.call(ctx, http.MethodPost, "/sandboxes/"+id+"/pause", map[string]any{"memory": memory}, nil)
	if answered(err, http.StatusConflict) {
		return nil
	}
	return err
}

func (a account) renew(ctx context.Context, id string) error {
	_, err := a.call(ctx, http.MethodPost, "/sandboxes/"+id+"/timeout", map[string]any{"timeout": lease.Seconds()}, nil)
	return err
}

func (a account) kill(ctx context.Context, id string) error {
	_, err := a.call(ctx, http.MethodDelete, "/sandboxes/"+id, nil, nil)
	if answered(err, http.StatusNotFound) {
		return nil
	}
	return err
}
