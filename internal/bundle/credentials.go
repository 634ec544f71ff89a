package bundle

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"regexp"
	"sync"

	"github.com/berthworks/berth/events/protocol"
)

// maxInspected is the largest file whose content is looked at.
const maxInspected = 1 << 20

var (
	credentialName = pattern(`(^|/)(\.env(rc)?([._-][^/]*)?|[._]netrc|\.git-credentials|\.pypirc|\.pgpass|id_(rsa|dsa|ecdsa|ed25519)|` +
		`\.aws/credentials|\.docker/config\.json|\.kube/config|[^/]*\.(env|p12|pfx))$`)
	sampleName = pattern(`(^|/)(\.env(rc)?[._-](example|sample|template|dist)|(example|sample|template)\.env)$`)

	// These hold a credential only if they say so.
	suspectName       = pattern(`(^|/)(\.npmrc|\.yarnrc\.yml|[^/]*\.(pem|key))$`)
	credentialContent = pattern(`PRIVATE KEY-----|(?i:_auth(token)?|_password|npmAuth(token|ident))\s*[=:]\s*["']?[^\s$"']`)

	gitConfig = pattern(`(^|/)\.git/(modules/.+/)?config$|(^|/)\.git/FETCH_HEAD$`)
	// gitCredential is the user and password of a URL, or a line that adds a header.
	gitCredential = pattern(`(?im)(https?://)[^/@\s]+@|^[ \t]*extraheader[ \t]*=.*\n?`)
)

// pattern is compiled at its first use, so that no start of the program pays for it.
func pattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}

func copyWorkspace(to *tar.Writer, from *tar.Reader) (leftOut []LeftOut, _ error) {
	for {
		header, err := from.Next()
		if errors.Is(err, io.EOF) {
			return leftOut, nil
		} else if err != nil {
			return nil, cutOff(err)
		}
		content, left, err := withoutCredentials(header, from)
		if err != nil {
			return nil, cutOff(err)
		}
		if left.Kind != "" {
			leftOut = append(leftOut, left)
		}
		if content == nil {
			continue
		}
		header.Name, header.Format = workspacePrefix+header.Name, tar.FormatPAX
		if err := to.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := io.Copy(to, content); err != nil {
			return nil, err
		}
	}
}

func cutOff(err error) error {
	return protocol.Errorf(protocol.CodeTransferFailed, "export the box again", "its workspace could not be read to the end: %v", err)
}

// withoutCredentials returns no content for a file that is left out, and changes the size of one that it has altered.
func withoutCredentials(header *tar.Header, content io.Reader) (io.Reader, LeftOut, error) {
	name := header.Name
	file := LeftOut{Kind: "file", Name: name, Remedy: "it looks like a credential; copy it with `berth cp` if it is wanted"}
	switch {
	case header.Typeflag != tar.TypeReg:
		return content, LeftOut{}, nil
	case credentialName().MatchString(name) && !sampleName().MatchString(name):
		return nil, file, nil
	case header.Size > maxInspected || !suspectName().MatchString(name) && !gitConfig().MatchString(name):
		return content, LeftOut{}, nil
	}
	text, err := io.ReadAll(content)
	switch isGit := gitConfig().MatchString(name); {
	case isGit && gitCredential().Match(text):
		text = gitCredential().ReplaceAll(text, []byte("$1"))
		header.Size = int64(len(text))
		return bytes.NewReader(text), LeftOut{Kind: "git credentials", Name: name, Remedy: "its URLs have lost their users and passwords; sign in again"}, err
	case !isGit && credentialContent().Match(text):
		return nil, file, err
	}
	return bytes.NewReader(text), LeftOut{}, err
}
