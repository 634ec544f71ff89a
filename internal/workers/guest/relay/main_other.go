//go:build !linux || !(amd64 || arm64)

package relay

func mainIfAsked() {}
