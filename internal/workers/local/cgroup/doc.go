// Package cgroup limits and freezes local boxes, with either version of Linux control groups or a mix of both.
//
//	group := cgroup.Discover().Group("berth-" + id) // only names it, so it can be recorded first
//	err := errors.Join(group.CreateForGuest(), group.CreateForCommands(limits, uid, gid))
//
// Limits apply to a box's commands and not to its guest, which so outlives their running out of memory or processes.
// Freezing applies to both. On version 2 a box is a cgroup with the leaves "guest" and "commands". On version 1 it is a
// cgroup in each controller that it needs, below the server's own, which the guest's forking thread joins.
//
// No process is ever moved at boot, except into a version 1 freezer: a move waits some milliseconds for a global lock.
package cgroup
