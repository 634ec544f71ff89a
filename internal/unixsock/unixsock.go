// Package unixsock listens on and dials Unix sockets whose paths may be longer than a socket address can hold.
package unixsock

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// maxAddress is the shortest limit among the supported systems.
const maxAddress = 103

// ErrTooLong is returned for a path that no socket address can hold. On Linux only its last element counts.
var ErrTooLong = errors.New("the path is too long for a socket")

// Fits reports whether this system can have a socket at path.
func Fits(path string) bool { return len(path) <= maxAddress || runtime.GOOS == "linux" }

// Listen creates the socket. Closing the listener leaves the file in place.
func Listen(path string) (*net.UnixListener, error) {
	return withAddress(path, func(address string) (*net.UnixListener, error) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: address, Net: "unix"})
		if err == nil {
			// By then the address may lead through a descriptor that names another folder.
			listener.SetUnlinkOnClose(false)
		}
		return listener, err
	})
}

// Dial connects to the socket.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	return withAddress(path, func(address string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", address)
	})
}

func withAddress[T any](path string, use func(address string) (T, error)) (T, error) {
	if strings.HasPrefix(path, "@") {
		// It would name an abstract socket, which no file permission guards.
		path = "./" + path
	}
	if len(path) <= maxAddress {
		return use(path)
	}
	var none T
	if !Fits(path) {
		return none, ErrTooLong
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return none, err
	}
	defer dir.Close()
	address := fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))
	if len(address) > maxAddress {
		return none, ErrTooLong
	}
	socket, err := use(address)
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		failure.Addr = &net.UnixAddr{Name: path, Net: "unix"}
	}
	return socket, err
}
