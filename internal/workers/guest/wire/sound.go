package wire

import (
	"io/fs"
	"slices"

	"github.com/berthworks/berth/events/protocol"
)

// The checks of what a guest has said. A node's answers, which pass such words on, get the same.

// SoundPath reports whether an honest guest could have answered with that absolute path.
func SoundPath(path string) bool { return path != "" && path[0] == '/' && len(path) <= MaxShownPath }

// SoundFile is SoundPath for a description.
func SoundFile(f protocol.FileInfo) bool {
	metadata := 0
	for key, value := range f.Metadata {
		metadata += len(key) + len(value)
	}
	year := f.ModTime.UTC().Year()
	return SoundPath(f.Path) && f.Size >= 0 && f.Mode <= uint32(fs.ModePerm) && year >= 1 && year <= 9999 &&
		slices.Contains([]protocol.FileKind{protocol.FileRegular, protocol.FileFolder, protocol.FileLink, protocol.FileOther}, f.Kind) &&
		max(len(f.Owner), len(f.Group)) <= MaxOwnerName && len(f.Target) <= MaxShownPath && metadata <= protocol.MaxFileMetadata
}

// SoundList is SoundPath for a page of up to limit entries.
func SoundList(list protocol.FileList, limit int) bool {
	return len(list.Entries) <= limit && len(list.Next) <= MaxShownPath && (list.Next == "" || len(list.Entries) > 0) &&
		!slices.ContainsFunc(list.Entries, func(f protocol.FileInfo) bool { return !SoundFile(f) })
}

// SoundChange is SoundPath for a change.
func SoundChange(c protocol.FileChange) bool {
	kinds := []protocol.ChangeKind{protocol.ChangeCreated, protocol.ChangeWritten, protocol.ChangeRemoved, protocol.ChangeMovedAway, protocol.ChangeAttributes}
	return slices.Contains(kinds, c.Kind) && c.Name != "" && len(c.Name) <= MaxShownPath && (c.File == nil || SoundFile(*c.File))
}

// SoundStat is SoundPath for the answer to CallStat, but for its time.
func SoundStat(f protocol.FileInfo) bool {
	return f.Size >= 0 && f.Mode <= uint32(fs.ModePerm) && (f.Kind == protocol.FileRegular || f.Kind == protocol.FileFolder || f.Kind == protocol.FileOther)
}

// SoundPorts is SoundPath for the ports that listen.
func SoundPorts(ports []uint16) bool {
	var last uint16
	for _, port := range ports {
		if port <= last {
			return false
		}
		last = port
	}
	return len(ports) <= MaxPorts
}

// SoundEnding is SoundPath for the numbers in a command's result.
func SoundEnding(pid, exitCode, signal int) bool {
	return (pid == 0 || IsPID(pid)) && exitCode >= 0 && exitCode <= MaxExitCode && signal >= 0 && signal <= MaxSignal
}

// SoundFrame is SoundPath for a frame of a command's stream. Above all, nobody may forge the result that the server sends
// down the same stream.
func SoundFrame(frame protocol.Frame) bool {
	return frame.Kind == protocol.FrameStdout || frame.Kind == protocol.FrameStderr || frame.Kind == protocol.FrameAck
}
