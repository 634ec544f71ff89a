package deviceagent

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/berthworks/berth/events/protocol"
	"github.com/berthworks/berth/internal/devicelink"
	"github.com/berthworks/berth/internal/nodelink"
	"github.com/berthworks/berth/internal/workers"
)

// sleepLimit bounds the ending of the boxes' processes once the device may no longer host them.
const sleepLimit = time.Minute

// boxHost has the boxes that the device hosts for its server. It outlasts connections, and the boxes outlast the agent.
type boxHost struct {
	Config
	fingerprint string

	// lending is held while a server can use the boxes, and while they are being put to sleep. It guards asleep.
	lending sync.Mutex
	asleep  bool

	mu     sync.Mutex
	opened *workers.Host // not before it is needed
	cut    func()        // ends the latest lending
}

func (b *boxHost) open() (_ *workers.Host, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.opened == nil {
		b.opened, err = workers.NewDeviceHost(workers.DeviceConfig{
			Fingerprint: b.fingerprint, Dir: b.Home.path(hostedDir), Home: string(b.Home.Dir), AdmitMount: b.Home.admitMount, Logger: b.Logger,
		})
	}
	return b.opened, err
}

func (b *boxHost) ifOpen(use func(*workers.Host)) {
	b.mu.Lock()
	host := b.opened
	b.mu.Unlock()
	if host != nil {
		use(host)
	}
}

// sleep waits until no server has the boxes. Then it ends their processes, and keeps their files.
func (b *boxHost) sleep(ctx context.Context) {
	b.lending.Lock()
	defer b.lending.Unlock()
	if _, err := os.Stat(b.Home.path(hostedDir)); err != nil || b.asleep {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), sleepLimit)
	defer cancel()
	host, err := b.open()
	if err == nil {
		err = host.SleepAll(ctx)
	}
	if b.asleep = err == nil; err != nil {
		b.Logger.Warn("some boxes could not be put to sleep", "error", err)
	}
}

// followSwitch ends the lending once the owner no longer allows it, and puts the boxes to sleep, also with no connection.
// A file that cannot be read is no such decision, and costs no box its processes.
func (b *boxHost) followSwitch(ctx context.Context) {
	for more := true; more; more = rest(ctx, lookEvery, nil) {
		settings, err := b.Home.Settings()
		if settings.ManageBoxes {
			continue
		}
		if b.withdraw(); err == nil {
			b.sleep(ctx)
		}
	}
}

// withdraw takes the provider back from the server that has it, if any does.
func (b *boxHost) withdraw() {
	b.mu.Lock()
	cut := b.cut
	b.mu.Unlock()
	if cut != nil {
		b.ifOpen((*workers.Host).RecordEgress) // which needs the link still
		cut()
	}
}

// admitMount reads the settings at each boot and waking.
func (h Home) admitMount(path string) error {
	settings, err := h.Settings()
	if err == nil {
		_, err = h.admit(settings, path)
	}
	if refused, is := errors.AsType[refusal](err); is {
		return protocol.Errorf(protocol.CodeFileRefused, "mount a folder that the device allows, or bring files in with --copy", "cannot mount: %v", refused.error)
	}
	return err
}

// keepHosting lends the provider whenever the owner allows that. It calls settled once the first offer has been taken or is over.
func (s *session) keepHosting(settled func()) {
	for told, more := "", true; more; more = rest(s.ctx, lookEvery, nil) {
		err := s.lend(settled)
		if settled(); err != nil && s.ctx.Err() == nil && err.Error() != told {
			told = err.Error()
			s.Logger.Warn("not hosting boxes, and trying again", "error", told)
		}
	}
}

func (s *session) lend(taken func()) error {
	b := s.boxes
	b.lending.Lock()
	defer b.lending.Unlock()
	ctx, cut := context.WithCancel(s.ctx)
	defer cut()
	b.mu.Lock()
	b.cut = cut // before the switch is read, so that no withdrawal falls between
	b.mu.Unlock()
	if settings, err := s.Home.Settings(); !settings.ManageBoxes {
		return err
	}
	host, err := b.open()
	if err != nil {
		return err
	}
	stream, err := devicelink.Call{Kind: devicelink.Host, Version: s.Version}.Open(ctx, s.link)
	if err != nil {
		return err
	}
	b.asleep = false
	link, routes := nodelink.New(stream, true), nodelink.Routes{}
	workers.Taken.Handle(routes, func(context.Context, nodelink.None) (none nodelink.None, _ error) {
		s.Logger.Info("hosting boxes")
		taken()
		return none, nil
	})
	defer host.Lend(routes, link)()
	link.Serve(ctx, routes)
	return nil
}
