package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/timespan"
)

func (h *handler) watchFiles(w http.ResponseWriter, r *http.Request, caller service.Caller) (err error) {
	query := r.URL.Query()
	request := protocol.WatchRequest{PathRequest: placeOf(query)}
	for name, flag := range map[string]*bool{"recursive": &request.Recursive, "describe": &request.Describe} {
		if *flag, err = strconv.ParseBool(cmp.Or(query.Get(name), "false")); err != nil {
			return protocol.Invalid(name, "leave it out for false", "must be true or false")
		}
	}
	lines := &watchLines{w: w}
	err = h.service.WatchFiles(r.Context(), caller, request, func(next func() (protocol.FileChange, error)) error {
		w.Header().Set("Content-Type", jsonLines)
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Accel-Buffering", "no")
		err := lines.send(protocol.WatchLine{})
		defer timespan.Repeat(r.Context(), keepAliveInterval, func(context.Context) { _ = lines.send(protocol.WatchLine{}) })()
		for err == nil {
			var change protocol.FileChange
			if change, err = next(); err == nil {
				err = lines.send(protocol.WatchLine{Change: &change})
			}
		}
		return err
	})
	if !lines.begun {
		return err
	}
	_ = lines.send(protocol.WatchLine{Error: service.Coded(err)}) // a caller that has left needs no answer
	return nil
}

type watchLines struct {
	mu    sync.Mutex
	w     http.ResponseWriter
	begun bool
}

func (l *watchLines) send(line protocol.WatchLine) error {
	text, err := service.Encode(line)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.begun = true
	control := http.NewResponseController(l.w)
	_ = control.SetWriteDeadline(time.Now().Add(stallTimeout))
	if _, err := l.w.Write(append(text, '\n')); err != nil {
		return err
	}
	return control.Flush()
}
