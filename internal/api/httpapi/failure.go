package httpapi

import (
	"net/http"
	"strconv"

	"github.com/berthworks/berth/events/protocol"
)

func (h *handler) fail(w http.ResponseWriter, r *http.Request, failure *protocol.Error) {
	if failure.Code == protocol.CodeInternal {
		h.logger.Error("a request failed", "path", r.URL.Path, "error", failure.Message)
	}
	WriteFailure(w, failure)
}

// WriteFailure answers with an error, and the status that fits its code.
func WriteFailure(w http.ResponseWriter, failure *protocol.Error) {
	SetRetryAfter(w, failure)
	_ = WriteJSON(w, statusOf(failure.Code), protocol.ErrorBody{Error: failure}) // three strings always encode
}

// SetRetryAfter passes on in whole seconds how long a failure asks its caller to wait.
func SetRetryAfter(w http.ResponseWriter, failure *protocol.Error) {
	if failure.RetryAfterMs > 0 {
		w.Header().Set("Retry-After", strconv.FormatInt((failure.RetryAfterMs+999)/1000, 10))
	}
}

func statusOf(code protocol.Code) int {
	switch code {
	case protocol.CodeInvalidRequest, protocol.CodeBoxAmbiguous, protocol.CodeProviderUnknown, protocol.CodeManifestInvalid, protocol.CodeWorkflowInvalid:
		return http.StatusBadRequest
	case protocol.CodeUnauthenticated:
		return http.StatusUnauthorized
	case protocol.CodeForbidden, protocol.CodeImageForbidden, protocol.CodeDeviceRefused:
		return http.StatusForbidden
	case protocol.CodeUnknownRoute, protocol.CodeTokenNotFound, protocol.CodeBoxNotFound, protocol.CodeExecNotFound, protocol.CodeFileNotFound,
		protocol.CodeSnapshotNotFound, protocol.CodeUploadNotFound, protocol.CodeRefUnresolvable, protocol.CodeSecretNotFound, protocol.CodeNoRestorePoint,
		protocol.CodeImageNotFound, protocol.CodeBlockNotFound, protocol.CodeDraftNotFound, protocol.CodeConversationNotFound,
		protocol.CodeDeviceNotFound, protocol.CodeNotPaired, protocol.CodeWorkflowNotFound, protocol.CodeRunNotFound, protocol.CodeNodeNotFound:
		return http.StatusNotFound
	case protocol.CodeBoxRemoved, protocol.CodeBoxExpired, protocol.CodeBoxGone, protocol.CodeBoxFailed, protocol.CodeContentErased:
		return http.StatusGone
	case protocol.CodeRequestTooLarge:
		return http.StatusRequestEntityTooLarge
	case protocol.CodeOverloaded, protocol.CodeCapacity, protocol.CodeQuotaExceeded:
		return http.StatusTooManyRequests
	case protocol.CodeInternal, protocol.CodeLogDamaged, protocol.CodeFormatTooNew:
		return http.StatusInternalServerError
	case protocol.CodeProviderFailed, protocol.CodeTransferFailed, protocol.CodeDeviceUnreachable, protocol.CodeDeviceFailed:
		return http.StatusBadGateway
	case protocol.CodeUnavailable, protocol.CodeNoQuorum:
		return http.StatusServiceUnavailable
	case protocol.CodeDiskFull:
		return http.StatusInsufficientStorage
	}
	return http.StatusConflict // the request is sound, and the state of things refuses it
}
