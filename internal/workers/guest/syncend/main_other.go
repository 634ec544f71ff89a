//go:build !linux || !(amd64 || arm64)

package syncend

func mainIfAsked() {}
