// Package agent is PID 1 of a box. It serves the guest protocol: it runs commands, moves files and reaps orphans.
//
//	a, err := agent.New(agent.Config{Boot: boot, Confine: confine})
//	err = a.Serve(listener)
//
// It expects a box that is already built around it. In Windows Sandbox it is an ordinary process, and serves only commands,
// terminals and the plain calls on files.
package agent
