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
	// withdrawn keeps a new lending from coming between a withdrawal and its sleep, which would wait for that one's end,
	// with nobody left to follow the switch.
	withdrawn bool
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
		readmit := b.withdraw()
		if err == nil {
			b.sleep(ctx)
		}
		readmit()
	}
}

// withdraw takes the provider back from the server that has it, if any does, and lends it to none until readmit.
func (b *boxHost) withdraw() (readmit func()) {
	b.mu.Lock()
	cut := b.cut
	b.cut, b.withdrawn = nil, true
	b.mu.Unlock()
	if cut != nil {
		b.ifOpen((*workers.Host).RecordEgress) // which needs the link still
		cut()
	}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.withdrawn = false
	}
}

// beginLending reports whether one may begin, which the next withdrawal then cuts.
func (b *boxHost) beginLending(cut func()) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.cut = cut
	return !b.withdrawn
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
	if !b.beginLending(cut) { // before the switch is read, so that no withdrawal falls between
		return nil
	}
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
