package conversation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/berthworks/berth/events/protocol"
)

const (
	// MaxText is the most characters in a draft or a message.
	MaxText = 200_000

	maxIDLength    = 64
	maxAttachments = 20
	maxPathBytes   = 4096
	maxServesBytes = 256
	// maxNumber is the largest whole number that every reader of JSON takes exactly.
	maxNumber = 1<<53 - 1
)

// The files that a fork can take.
const (
	FilesThen = "then"
	FilesNow  = "now"
)

// The rules that a fresh start can break.
const (
	needsIsolation = "needs-isolated-conversation"
	withFork       = "with-fork"
	onItself       = "on-itself"
)

// CheckID refuses what cannot be the id of a conversation.
func CheckID(field, id string) error {
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if id == "" || len(id) > maxIDLength || strings.Trim(id, alphanumeric+"_-") != "" || id[0] == '_' || id[0] == '-' {
		return protocol.Invalid(field, "use an id such as fix-login", "must be 1 to %d ASCII letters, digits, '_' or '-', the first a letter or digit", maxIDLength)
	}
	return nil
}

// CheckNumber refuses a number that is out of range. One that was not given passes.
func CheckNumber[T int64 | uint64](field string, number *T, least T, remedy string) error {
	if number != nil && (*number < least || *number > maxNumber) {
		return protocol.Invalid(field, remedy, "must be a whole number from %d to %d", least, uint64(maxNumber))
	}
	return nil
}

// CheckWords refuses what neither a draft nor a message can hold. Its errors quote none of it.
func CheckWords(text *string, attachments []string, serves *protocol.Serves) error {
	switch {
	case text == nil:
		return protocol.Invalid("text", "give the whole text, which may be empty", "is missing")
	case len(*text) > MaxText && utf8.RuneCountInString(*text) > MaxText:
		return protocol.Invalid("text", "put the rest in a file of the workspace, and attach that", "may have at most %d characters", MaxText)
	case len(attachments) > maxAttachments:
		return protocol.Invalid("attachments", "attach a folder in their place", "may have at most %d paths", maxAttachments)
	}
	for i, path := range attachments {
		if !isInWorkspace(path) {
			return protocol.Invalid(fmt.Sprint("attachments.", i), "give the path from /workspace, such as docs/plan.md",
				"must be a relative path of 1 to %d bytes, without '..'", maxPathBytes)
		}
	}
	return checkServes(serves)
}

func isInWorkspace(path string) bool {
	steps := strings.Split(strings.ReplaceAll(path, `\`, "/"), "/")
	return len(path) <= maxPathBytes && steps[0] != "" && !slices.Contains(steps, "..") && !strings.Contains(path, "\x00")
}

func checkServes(s *protocol.Serves) error {
	if s == nil {
		return nil
	}
	check := func(name, value string, least int) error {
		if len(value) < least || len(value) > maxServesBytes {
			return protocol.Invalid("serves."+name, "name both the agent and its harness, or neither", "must have %d to %d bytes", least, maxServesBytes)
		}
		return nil
	}
	return cmp.Or(check("agent", s.Agent, 1), check("harness", s.Harness, 1), check("model", s.Model, 0), check("effort", s.Effort, 0), check("account", s.Account, 0))
}

// IsBlank reports whether there is nothing to keep or to send.
func IsBlank(text string, attachments []string) bool {
	return len(attachments) == 0 && strings.TrimSpace(text) == ""
}

// CheckOrigin refuses an origin that is malformed, or that the conversation with that id cannot have.
func CheckOrigin(id string, isolated bool, fork *protocol.ForkOf, fresh *protocol.FreshOf) error {
	if fork != nil {
		keep := cmp.Or(fork.Keep, new(int64(-1)))
		if err := cmp.Or(CheckID("forkOf.conversationId", fork.ConversationID), checkKeep("forkOf.keep", *keep), checkFiles("forkOf.files", fork.Files)); err != nil {
			return err
		}
	}
	if fresh == nil {
		return nil
	}
	if err := cmp.Or(CheckID("freshOf.conversationId", fresh.ConversationID), checkKind("freshOf.kind", fresh.Kind)); err != nil {
		return err
	}
	var violations, faults []string
	rule := func(broken bool, name, fault string) {
		if broken {
			violations, faults = append(violations, name), append(faults, fault)
		}
	}
	rule(id == "" || !isolated, needsIsolation, "needs an isolated conversation with an id")
	rule(fork != nil, withFork, "cannot go with forkOf")
	rule(id == fresh.ConversationID, onItself, "cannot name the conversation itself")
	if len(violations) == 0 {
		return nil
	}
	refusal := protocol.Invalid("freshOf", "give a fresh start a new id, a private copy, and no other origin", "%s", strings.Join(faults, ", and "))
	refusal.Violations = violations
	return refusal
}

func checkKeep(field string, keep int64) error {
	return CheckNumber(field, &keep, 0, "say how many of the first messages the fork keeps")
}

func checkFiles(field, files string) error {
	if files != FilesThen && files != FilesNow {
		return protocol.Invalid(field, "take the files as they were then, or as they are now", "must be then or now")
	}
	return nil
}

func checkKind(field, kind string) error {
	if kind != "review" && kind != "test" && kind != "ask" {
		return protocol.Invalid(field, "say what the fresh start is for", "must be review, test or ask")
	}
	return nil
}
