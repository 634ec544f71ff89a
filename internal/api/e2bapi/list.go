package e2bapi

import (
	"cmp"
	"context"
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/berthworks/berth/events/protocol"
)

const maxPage = 100

// placeOf orders things by age, as text. A page's token is the place of its last, so it outlasts that thing.
func placeOf(created time.Time, id string) string {
	return created.UTC().Format("20060102150405.000000000") + id
}

// answerPage answers with those of all that the query's order, limit and nextToken choose.
func answerPage[T any](c call, all []T, place func(T) string) error {
	query, direction := c.r.URL.Query(), -1
	limit, err := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(maxPage)))
	if err != nil || limit < 1 || limit > maxPage {
		return protocol.Invalid("limit", "follow X-Next-Token for more", "must be from 1 to %d", maxPage)
	}
	if order := query.Get("order"); order == "asc" {
		direction = 1
	} else if order != "" && order != "desc" {
		return protocol.Invalid("order", "leave it out for the newest first", "must be asc or desc")
	}
	if token := query.Get("nextToken"); token != "" {
		after, err := base64.RawURLEncoding.DecodeString(token)
		if err != nil || strings.IndexByte(string(after), '.') != len("20060102150405") {
			return protocol.Invalid("nextToken", "send the X-Next-Token of the page before", "is not one that this server gave")
		}
		all = slices.DeleteFunc(all, func(one T) bool { return direction*cmp.Compare(place(one), string(after)) <= 0 })
	}
	slices.SortFunc(all, func(a, b T) int { return direction * cmp.Compare(place(a), place(b)) })
	if len(all) > limit {
		all = all[:limit]
		c.w.Header().Set("X-Next-Token", base64.RawURLEncoding.EncodeToString([]byte(place(all[limit-1]))))
	}
	return c.answer(http.StatusOK, all)
}

type filter struct {
	metadata     map[string]string
	states       []string
	template     string
	startedAfter time.Time
}

func filterOf(query url.Values) (f filter, err error) {
	f = filter{metadata: map[string]string{}, template: query.Get("template")}
	f.states = strings.FieldsFunc(strings.Join(query["state"], ","), func(c rune) bool { return c == ',' })
	if slices.ContainsFunc(f.states, func(state string) bool { return state != "running" && state != "paused" }) {
		return f, protocol.Invalid("state", "leave it out for both", "must be running or paused")
	}
	if text := query.Get("startedAfter"); text != "" {
		if f.startedAfter, err = time.Parse(time.RFC3339, text); err != nil {
			return f, protocol.Invalid("startedAfter", "write it like 2030-01-31T09:30:00Z", "is not a time")
		}
	}
	// The SDK escapes each key and value, makes a query of those, and sends that as one value of the query.
	pairs, err := url.ParseQuery(query.Get("metadata"))
	for escaped := range pairs {
		key, keyErr := url.PathUnescape(escaped)
		value, valueErr := url.PathUnescape(pairs.Get(escaped))
		f.metadata[key], err = value, cmp.Or(err, keyErr, valueErr)
	}
	if err != nil {
		return f, protocol.Invalid("metadata", "encode it as E2B's SDK does", "is not a query of escaped keys and values")
	}
	return f, nil
}

func (f filter) admits(l listed) bool {
	for key, value := range f.metadata {
		if has, ok := l.Metadata[key]; !ok || has != value {
			return false
		}
	}
	return (len(f.states) == 0 || slices.Contains(f.states, l.State)) && (f.template == "" || f.template == l.TemplateID) && !l.StartedAt.Before(f.startedAfter)
}

func (d *door) list(ctx context.Context, c call) error {
	f, err := filterOf(c.r.URL.Query())
	if err != nil {
		return err
	}
	var all []listed
	for request, more := (protocol.BoxListRequest{}), true; more; {
		page, err := d.service.ListBoxes(ctx, c.caller, request)
		if err != nil {
			return err
		}
		for _, box := range page.Boxes {
			if !isSandbox(box) || !isLive(box) {
				continue
			}
			if l := d.listedOf(box); f.admits(l) {
				all = append(all, l)
			}
		}
		request.After, more = page.Next, page.Next != 0
	}
	return answerPage(c, all, func(l listed) string { return placeOf(l.StartedAt, l.SandboxID) })
}
