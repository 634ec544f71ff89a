//go:build !linux || !(amd64 || arm64)

package guest

func mainIfAsked() {}
