package protocol

import (
	"errors"
	"fmt"

	"github.com/berthworks/berth/events"
)

// Code names a failure. A released code never changes its meaning, so programs match codes and never text.
type Code string

// Codes for requests that no state of the server would accept.
const (
	CodeUsage            Code = "usage"
	CodeInvalidRequest   Code = "invalid_request"
	CodeRequestTooLarge  Code = "request_too_large"
	CodeUnauthenticated  Code = "unauthenticated"
	CodeUnknownRoute     Code = "unknown_route"
	CodeRequestKeyReused Code = "request_key_reused"
	CodeEventIDReused    Code = "event_id_reused"
)

// Codes about who may do what.
const (
	CodeForbidden     Code = "forbidden"
	CodeTokenNotFound Code = "token_not_found"
	CodeAlreadyIssued Code = "already_issued"
)

// Codes for the state of the server and its store.
const (
	CodeInternal          Code = "internal"
	CodeOverloaded        Code = "overloaded"
	CodeUnavailable       Code = "unavailable"
	CodeServerUnreachable Code = "server_unreachable"
	CodeServerNotRunning  Code = "server_not_running"
	CodeHomeInUse         Code = "home_in_use"
	CodeHomeUnusable      Code = "home_unusable"
	CodeListenFailed      Code = "listen_failed"
	CodeDiskFull          Code = "disk_full"
	CodeLogDamaged        Code = "log_damaged"
	CodeFormatTooNew      Code = "format_too_new"
	CodeReplayDiffers     Code = "replay_differs"
	CodeContentErased     Code = "content_erased"
)

// Codes about boxes.
const (
	CodeBoxNotFound          Code = "box_not_found"
	CodeBoxAmbiguous         Code = "box_ambiguous"
	CodeBoxRemoved           Code = "box_removed"
	CodeBoxExpired           Code = "box_expired"
	CodeBoxGone              Code = "box_gone"
	CodeBoxFailed            Code = "box_failed"
	CodeBoxInUse             Code = "box_in_use"
	CodeNameInUse            Code = "name_in_use"
	CodeNotAttached          Code = "not_attached"
	CodeLimitReached         Code = "limit_reached"
	CodeProviderUnknown      Code = "provider_unknown"
	CodeProviderFailed       Code = "provider_failed"
	CodeIsolationUnavailable Code = "isolation_unavailable"
	CodeCannotEnforce        Code = "cannot_enforce"
	CodeCapacity             Code = "sandbox_capacity"
	CodeQuotaExceeded        Code = "quota_exceeded"
	CodeReadOnly             Code = "sandbox_read_only"
)

// Codes about manifests, and about work that is kept or brought back.
const (
	CodeManifestInvalid    Code = "manifest_invalid"
	CodeRefUnresolvable    Code = "sandbox_ref_unresolvable"
	CodeSecretNotFound     Code = "secret_not_found"
	CodeInstallFailed      Code = "install_failed"
	CodeSnapshotNotFound   Code = "snapshot_not_found"
	CodeUploadNotFound     Code = "upload_not_found"
	CodeNoRestorePoint     Code = "no_restore_point"
	CodeRestorePointFailed Code = "restore_point_failed"
	CodeApplyConflict      Code = "apply_conflict"
	CodeGitFailed          Code = "git_failed"
)

// Codes about commands and files in a box.
const (
	CodeExecNotFound       Code = "exec_not_found"
	CodeExecOutcomeUnknown Code = "exec_outcome_unknown"
	CodeCommandNotFound    Code = "command_not_found"
	CodeCommandNotRunnable Code = "command_not_runnable"
	CodeUserNotFound       Code = "user_not_found"
	CodeExecInterrupted    Code = "exec_interrupted"
	CodeOutOfCPUTime       Code = "out_of_cpu_time"
	CodeOutputTruncated    Code = "output_truncated"
	CodeTimedOut           Code = "timed_out"
	CodeOutOfMemory        Code = "out_of_memory"
	CodeFileNotFound       Code = "file_not_found"
	CodeFileExists         Code = "file_exists"
	CodeFileRefused        Code = "file_refused"
	CodeTransferFailed     Code = "transfer_failed"
)

// Error says what went wrong and what to do next.
type Error struct {
	Code    Code   `json:"code" doc:"A stable name for the failure."`
	Message string `json:"message" doc:"What went wrong."`
	Remedy  string `json:"remedy" doc:"What to do about it."`
	// Field may be set with CodeInvalidRequest.
	Field string `json:"field,omitzero" doc:"The field of the request that is wrong, dotted."`
	// Violations may be set with CodeInvalidRequest.
	Violations []string `json:"violations,omitempty" doc:"The names of the rules that well-formed fields break together."`
	// RetryAfterMs is set when the same request may succeed after that long.
	RetryAfterMs int64 `json:"retryAfterMs,omitzero" doc:"The same request may succeed after this many milliseconds."`
	// Shortage is set with CodeCapacity.
	*events.Shortage
	// Problems is set with CodeManifestInvalid and CodeWorkflowInvalid.
	Problems []Problem `json:"problems,omitempty" doc:"All that is wrong with a manifest or a workflow."`
}

// Problem is one mistake in a manifest or a workflow.
type Problem struct {
	Field   string `json:"field" doc:"Dotted, and empty for the document as a whole."`
	Line    int    `json:"line" doc:"From 1, or 0 where the manifest came as JSON."`
	Message string `json:"message"`
}

// Errorf returns an Error whose message is formatted like fmt.Sprintf.
func Errorf(code Code, remedy, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), Remedy: remedy}
}

// Invalid returns the refusal of one field of a request. The message says what the field must be.
func Invalid(field, remedy, format string, args ...any) *Error {
	return &Error{Code: CodeInvalidRequest, Field: field, Message: fmt.Sprintf("the field %.100q %s", field, fmt.Sprintf(format, args...)), Remedy: remedy}
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s: %s; %s", e.Code, e.Message, e.Remedy)
}

// CodeOf returns the code of the first Error in err's chain, or "" if there is none.
func CodeOf(err error) Code {
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code
	}
	return ""
}
