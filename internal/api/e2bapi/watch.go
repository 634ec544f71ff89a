package e2bapi

import (
	"context"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/api/service"
	"github.com/berthworks/berth/internal/ident"
)

const (
	// pollerQueue is how many changes wait here for a poll. More wait in the box.
	pollerQueue = 1024
	// pollerPatience is how long a watcher lasts without a poll.
	pollerPatience = 10 * time.Minute
	// maxPollers is for one box, and counts those that have failed and not been asked why.
	maxPollers = 64
)

var eventTypes = map[protocol.ChangeKind]string{
	protocol.ChangeCreated: "EVENT_TYPE_CREATE", protocol.ChangeWritten: "EVENT_TYPE_WRITE", protocol.ChangeRemoved: "EVENT_TYPE_REMOVE",
	protocol.ChangeMovedAway: "EVENT_TYPE_RENAME", protocol.ChangeAttributes: "EVENT_TYPE_CHMOD",
}

type watchRequest struct {
	Path         string `json:"path"`
	Recursive    bool   `json:"recursive"`
	IncludeEntry bool   `json:"includeEntry"`
	// AllowNetworkMounts changes nothing, as no folder is refused for its file system.
	AllowNetworkMounts bool `json:"allowNetworkMounts"`
}

type fileEvent struct {
	Name  string     `json:"name"`
	Type  string     `json:"type"`
	Entry *fileEntry `json:"entry,omitzero"`
}

type watchReply struct {
	Start      *struct{}  `json:"start,omitzero"`
	Filesystem *fileEvent `json:"filesystem,omitzero"`
	Keepalive  *struct{}  `json:"keepalive,omitzero"`
}

// watch returns only with an error.
func (d *door) watch(ctx context.Context, v visit, r watchRequest, started func() error, tell func(*fileEvent) error) error {
	request := protocol.WatchRequest{PathRequest: v.at(r.Path), Recursive: r.Recursive, Describe: r.IncludeEntry}
	err := d.service.WatchFiles(ctx, v.caller, request, func(next func() (protocol.FileChange, error)) error {
		err := started()
		for err == nil {
			var change protocol.FileChange
			if change, err = next(); err == nil {
				event := &fileEvent{Name: change.Name, Type: eventTypes[change.Kind]}
				if change.File != nil {
					event.Entry = entryOf(*change.File)
				}
				err = tell(event)
			}
		}
		return err
	})
	if protocol.CodeOf(err) == protocol.CodeTransferFailed {
		return connectError("unavailable", "the watch was cut off, as it is when the sandbox's processes end; watch the folder again")
	}
	return err
}

func (d *door) watchDir(ctx context.Context, v visit, r watchRequest, send func(any) error) error {
	return d.watch(ctx, v, r,
		func() error { return send(watchReply{Start: &struct{}{}}) },
		func(event *fileEvent) error { return send(watchReply{Filesystem: event}) })
}

// pollers are the watches of clients that ask for changes instead of reading a stream. They end with the server's term.
type pollers struct {
	door  *door
	mu    sync.Mutex
	byBox map[string]map[string]*poller
}

type poller struct {
	actor  string
	stop   context.CancelFunc
	idle   *time.Timer
	events chan *fileEvent // closed once err is set
	err    error
}

type watcherName struct {
	ID string `json:"watcherId"`
}

func (p *pollers) create(ctx context.Context, v visit, r watchRequest) (watcherName, error) {
	id := ident.New()
	lasting, stop := context.WithCancel(v.caller.Ended())
	watcher := &poller{actor: v.caller.Actor, stop: stop, events: make(chan *fileEvent, pollerQueue)}
	if !p.add(v.box.ID, id, watcher) {
		stop()
		return watcherName{}, connectError("resource_exhausted", "the sandbox has %d watchers; remove some", maxPollers)
	}
	started, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		defer close(watcher.events)
		watcher.err = p.door.service.Serve(lasting, v.caller, "e2b.file.watcher", service.Members, func(ctx context.Context) error {
			return p.door.watch(ctx, v, r, func() error {
				close(started)
				return nil
			}, func(event *fileEvent) error {
				select {
				case watcher.events <- event:
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			})
		})
	}()
	select {
	case <-started:
		return watcherName{id}, nil
	case <-ended:
		p.drop(v.box.ID, id)
		return watcherName{}, watcher.err
	case <-ctx.Done():
		p.drop(v.box.ID, id)
		return watcherName{}, context.Cause(ctx)
	}
}

func (p *pollers) add(box, id string, watcher *poller) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.byBox[box]) >= maxPollers {
		return false
	} else if p.byBox[box] == nil {
		p.byBox[box] = map[string]*poller{}
	}
	p.byBox[box][id], watcher.idle = watcher, time.AfterFunc(pollerPatience, func() { p.drop(box, id) })
	return true
}

func (p *pollers) drop(box, id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if watcher := p.byBox[box][id]; watcher != nil {
		watcher.stop()
		watcher.idle.Stop()
	}
	if delete(p.byBox[box], id); len(p.byBox[box]) == 0 {
		delete(p.byBox, box)
	}
}

func (p *pollers) find(v visit, id string) (*poller, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	watcher := p.byBox[v.box.ID][id]
	if watcher == nil || watcher.actor != v.caller.Actor {
		return nil, connectError("not_found", "no watcher has the id %.64q; one ends when the server restarts, or after %v without a poll", id, pollerPatience)
	}
	watcher.idle.Reset(pollerPatience)
	return watcher, nil
}

type polledEvents struct {
	Events []*fileEvent `json:"events"`
}

// poll tells why a watch has ended only once all its changes have been fetched.
func (p *pollers) poll(_ context.Context, v visit, r watcherName) (reply polledEvents, _ error) {
	watcher, err := p.find(v, r.ID)
	for err == nil && len(reply.Events) < pollerQueue {
		select {
		case event, open := <-watcher.events:
			if open {
				reply.Events = append(reply.Events, event)
				continue
			} else if len(reply.Events) == 0 {
				p.drop(v.box.ID, r.ID)
				return reply, watcher.err
			}
		default:
		}
		break
	}
	return reply, err
}

func (p *pollers) remove(_ context.Context, v visit, r watcherName) (protocol.Empty, error) {
	_, err := p.find(v, r.ID)
	if err == nil {
		p.drop(v.box.ID, r.ID)
	}
	return protocol.Empty{}, err
}
