package confine

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const (
	maxPacket      = 64 << 10
	maxDescriptors = 253 // the kernel's bound
)

// descriptors lists those that are set, in the order in which they travel.
func (p *Plan) descriptors() []*Descriptor {
	var set []*Descriptor
	add := func(d *Descriptor) {
		if *d != 0 {
			set = append(set, d)
		}
	}
	add(&p.MemoryEvents)
	add(&p.Input)
	add(&p.Output)
	for i := range p.Mounts {
		add(&p.Mounts[i].Tree)
	}
	for i := range p.Tasks {
		add(&p.Tasks[i])
	}
	for i := range p.Layers {
		add(&p.Layers[i].Mapped)
	}
	return set
}

// Close closes the sender's descriptors.
func (p *Plan) Close() {
	for _, d := range p.descriptors() {
		_ = unix.Close(int(*d))
		*d = 0
	}
}

// Exchange sends the plan down the server's end of the control socket, and waits for the report.
func Exchange(control *os.File, plan *Plan) (Report, error) {
	packet, err := json.Marshal(plan)
	if err != nil {
		return Report{}, err
	}
	var fds []int
	for _, d := range plan.descriptors() {
		fds = append(fds, int(*d))
	}
	raw, err := control.SyscallConn()
	if err != nil {
		return Report{}, err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) {
		sendErr = unix.Sendmsg(int(fd), packet, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL)
	})
	if err = errors.Join(err, sendErr); err != nil {
		return Report{}, err
	}
	packet = make([]byte, maxPacket)
	n, err := control.Read(packet)
	if err != nil {
		return Report{}, err
	}
	var report Report
	return report, json.Unmarshal(packet[:n], &report)
}

// ReceivePlan waits for the server's plan. It fails if the server goes away first.
func ReceivePlan() (*Plan, error) {
	packet, rights := make([]byte, maxPacket), make([]byte, unix.CmsgSpace(4*maxDescriptors))
	n, rightsLen, _, _, err := unix.Recvmsg(ControlFD, packet, rights, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("receive the plan: %w", err)
	}
	if n == 0 {
		return nil, errors.New("the server went away before the box was built")
	}
	var plan Plan
	if err := json.Unmarshal(packet[:n], &plan); err != nil {
		return nil, err
	}
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(rights[:rightsLen]); len(messages) > 0 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	wanted := plan.descriptors()
	if len(fds) != len(wanted) {
		return nil, fmt.Errorf("the plan came with %d descriptors instead of %d", len(fds), len(wanted))
	}
	for i, d := range wanted {
		*d = Descriptor(fds[i])
	}
	return &plan, nil
}

// AwaitHangUp returns once the server has gone.
func AwaitHangUp() {
	for {
		if _, err := unix.Read(ControlFD, make([]byte, 1)); !errors.Is(err, unix.EINTR) {
			return
		}
	}
}

// SendReport tells the server how the plan went, and closes the control socket.
func SendReport(report Report, outcome error) error {
	defer unix.Close(ControlFD)
	if outcome != nil && !errors.As(outcome, &report.Failure) {
		errors.As(Fail(StepGuest, "start the guest", outcome), &report.Failure)
	}
	packet, err := json.Marshal(report)
	if err != nil {
		return err
	}
	return unix.Sendmsg(ControlFD, packet, nil, nil, unix.MSG_NOSIGNAL)
}
