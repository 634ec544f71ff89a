package hosttool

import (
	"regexp"
	"strings"
	"testing"

	"github.com/berthworks/berth/internal/testfuzz"
	"github.com/berthworks/berth/internal/want"
)

// FuzzShebang wants the interpreter to be the one that the kernel takes, but for a carriage return, and env's command to
// be a word of the first line that is neither an option nor a variable.
func FuzzShebang(f *testing.F) {
	for _, seed := range []string{
		"#!/bin/sh\nexit", "#! /usr/bin/env\tnode\r\n", "#!/usr/bin/env -S A=b -u C 'python3' -u", "#!/usr/bin/env --split-string=bun", "#!/usr/bin/env -u\nnode",
		"#!\n/bin/sh", "\ufeff#!/bin/sh", "#!/opt/my\u3000tools/python", "\x7fELF",
	} {
		f.Add(seed)
	}
	kernels := regexp.MustCompile(`^#![ \t\r]*([^ \t\r\n]*)`)
	f.Fuzz(func(t *testing.T, text string) {
		testfuzz.Frugal(t, len(text))
		interpreter, command := shebang(text)
		if found := kernels.FindStringSubmatch(text); found == nil {
			want.Equal(t, interpreter, "")
		} else {
			want.Equal(t, interpreter, found[1])
		}
		line, _, _ := strings.Cut(text, "\n")
		if command != "" && (!strings.Contains(interpreter, "env") || !strings.Contains(line, command) || command[0] == '-' || strings.ContainsAny(command, "= \t\r")) {
			t.Fatalf("%q is to run %q", interpreter, command)
		}
		want.Equal(t, language(line+"\r\n"), language(text))
	})
}
