package agent

import (
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

const (
	// settleLimit bounds the wait for killed processes to be gone.
	settleLimit = 5 * time.Second
	settlePoll  = 2 * time.Millisecond
	// killedCode is the exit code that they get.
	killedCode = signalBase + sigKill
)

// tree is a command and all its descendants: a job object, which they cannot leave.
type tree struct {
	mu  sync.Mutex
	job windows.Handle // 0 before the first start, and once it is closed
	pid uint32         // of the latest start
}

// jobAccounts is JOBOBJECT_BASIC_ACCOUNTING_INFORMATION.
type jobAccounts struct {
	_      [4]int64
	_      [2]uint32
	active uint32
	_      uint32
}

// spawn starts a program in the tree. It stands still until it is in the job, so that no child can get away.
func (t *tree) spawn(p program, startup *windows.StartupInfoEx, flags uint32, inherit bool) (exited <-chan uint32, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.job == 0 {
		if t.job, err = windows.CreateJobObject(nil, nil); err != nil {
			return nil, err
		}
	}
	startup.Cb = uint32(unsafe.Sizeof(*startup))
	flags |= windows.CREATE_SUSPENDED | windows.CREATE_UNICODE_ENVIRONMENT | windows.EXTENDED_STARTUPINFO_PRESENT
	var child windows.ProcessInformation
	if err := windows.CreateProcess(&p.path[0], &p.line[0], nil, nil, inherit, flags, &p.env[0], &p.dir[0], &startup.StartupInfo, &child); err != nil {
		return nil, err
	}
	defer windows.CloseHandle(child.Thread)
	if err = windows.AssignProcessToJobObject(t.job, child.Process); err == nil {
		_, err = windows.ResumeThread(child.Thread)
	}
	if err != nil {
		_, _ = windows.TerminateProcess(child.Process, killedCode), windows.CloseHandle(child.Process)
		return nil, err
	}
	t.pid = child.ProcessId
	codes := make(chan uint32, 1)
	go func() {
		defer windows.CloseHandle(child.Process)
		code := uint32(killedCode)
		_, _ = windows.WaitForSingleObject(child.Process, windows.INFINITE)
		_ = windows.GetExitCodeProcess(child.Process, &code)
		codes <- code
	}()
	return codes, nil
}

// interrupt sends Ctrl+Break to a command that shares the guest's console, and reports whether it could.
func (t *tree) interrupt() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.pid != 0 && t.job != 0 && windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, t.pid) == nil
}

func (t *tree) isEmpty() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	var accounts jobAccounts
	return t.job == 0 || windows.QueryInformationJobObject(t.job, windows.JobObjectBasicAccountingInformation,
		uintptr(unsafe.Pointer(&accounts)), uint32(unsafe.Sizeof(accounts)), nil) != nil || accounts.active == 0
}

func (t *tree) awaitEmpty(deadline time.Time) {
	for time.Now().Before(deadline) && !t.isEmpty() {
		time.Sleep(settlePoll)
	}
}

// kill returns once all are dead.
func (t *tree) kill() {
	t.mu.Lock()
	if t.job != 0 {
		_ = windows.TerminateJobObject(t.job, killedCode)
	}
	t.mu.Unlock()
	t.awaitEmpty(time.Now().Add(settleLimit))
}

// close leaves background children running.
func (t *tree) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.job != 0 {
		_ = windows.CloseHandle(t.job)
	}
	t.job = 0
}
