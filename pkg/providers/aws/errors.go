package aws

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

const (
	codeUnauthorized      = "UnauthorizedOperation"
	codeDryRun            = "DryRunOperation"
	codeInvalidParameter  = "InvalidParameterValue"
	codeRouteNotFound     = "InvalidRoute.NotFound"
	codeTableNotFound     = "InvalidRouteTableID.NotFound"
	codeInstanceNotFound  = "InvalidInstanceID.NotFound"
	codeInstanceMalformed = "InvalidInstanceID.Malformed"
	codeInstanceUnfit     = "InvalidInstanceID"

	quotaName = `the VPC quota "Routes per route table"`

	maxCloudMessage = 350
)

var (
	classes = map[string]error{
		"RouteLimitExceeded":                 providers.ErrQuota,
		"RouteAlreadyExists":                 providers.ErrConflict,
		codeUnauthorized:                     providers.ErrDenied,
		"OptInRequired":                      providers.ErrDenied,
		"Blocked":                            providers.ErrDenied,
		codeRouteNotFound:                    providers.ErrNotFound,
		codeInstanceNotFound:                 providers.ErrNotFound,
		"InvalidNetworkInterfaceID.NotFound": providers.ErrNotFound,
		"IncorrectInstanceState":             providers.ErrTransient,
		"IncorrectState":                     providers.ErrTransient,
		"RequestTimeout":                     providers.ErrTransient,
	}
	rejectedCredentials = map[string]bool{
		"AuthFailure": true, "RequestExpired": true, "ExpiredToken": true,
		"InvalidClientTokenId": true, "SignatureDoesNotMatch": true,
	}

	// volatile matches what differs between two failures with one cause.
	// Messages end up in Node conditions, where each change costs a write.
	volatile = regexp.MustCompile(`(?is)\s*(Encoded authorization failure message|\(?Request ?ID:|\n).*`)
)

// unsentError carries the reason why a request was not sent out through the SDK.
// It does not unwrap, so that nothing takes the reason for an answer from EC2.
type unsentError struct{ error }

// explain turns the SDK's error into one with a class and, where one is known, a remedy.
func (c *client) explain(err error) error {
	failed, ok := errors.AsType[*smithy.OperationError](err)
	if !ok {
		return err
	}
	if unsent, ok := errors.AsType[unsentError](err); ok {
		return unsent.error
	}
	action := action(failed.OperationName)
	text := fmt.Sprintf("%s: %s", action, summarize(err))
	class := classOf(err)
	switch code := errorCode(err); {
	case code == codeUnauthorized:
		text += ": grant " + action.permission()
	case rejectedCredentials[code]:
		text += ": check the credentials from " + c.credentials.name
	case errors.Is(class, providers.ErrQuota):
		text += ": raise " + quotaName + ", or remove routes"
	}
	return backend.Explain(class, text, err)
}

// classOf returns nil for an error that has no class.
func classOf(err error) error {
	code, status := errorCode(err), httpStatus(err)
	_, throttled := retry.DefaultThrottleErrorCodes[code]
	switch {
	case classes[code] != nil:
		return classes[code]
	case throttled || status == http.StatusTooManyRequests:
		return providers.ErrThrottled
	case rejectedCredentials[code] || status == http.StatusUnauthorized || status == http.StatusForbidden:
		return providers.ErrDenied
	case isOutage(err), isTooLarge(err):
		return providers.ErrTransient
	}
	return nil
}

// isOutage reports whether a service gave no usable answer. A refusal is an answer.
func isOutage(err error) bool {
	status := httpStatus(err)
	_, throttled := retry.DefaultThrottleErrorCodes[errorCode(err)]
	_, unsent := errors.AsType[*smithyhttp.RequestSendError](err)
	_, garbled := errors.AsType[*smithy.DeserializationError](err)
	return unsent || throttled || backend.IsTimeout(err) || errors.Is(err, context.Canceled) || errors.Is(err, io.ErrUnexpectedEOF) ||
		garbled && status < http.StatusBadRequest && !isTooLarge(err) || status == http.StatusTooManyRequests || status >= http.StatusInternalServerError
}

// isTooLarge reports an oversized answer. That is no outage: asking again, or zone by zone, would only fetch more such answers.
func isTooLarge(err error) bool {
	_, tooLarge := errors.AsType[backend.TooLargeError](err)
	return tooLarge
}

// apiError returns the service's own error, or an empty one if it gave none.
func apiError(err error) smithy.APIError {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api
	}
	return &smithy.GenericAPIError{}
}

func errorCode(err error) string { return apiError(err).ErrorCode() }

func httpStatus(err error) int {
	var response interface{ HTTPStatusCode() int }
	if errors.As(err, &response) {
		return response.HTTPStatusCode()
	}
	return 0
}

// summarize is the cause alone, without the SDK's wrapping, request IDs or local ports.
func summarize(err error) string {
	if api := apiError(err); api.ErrorCode() != "" && api.ErrorCode() != "UnknownError" {
		message := strings.TrimRight(volatile.ReplaceAllString(api.ErrorMessage(), ""), ". ")
		return strings.TrimSuffix(fmt.Sprintf("%s: %.*s", api.ErrorCode(), maxCloudMessage, message), ": ")
	}
	if status := httpStatus(err); status >= http.StatusMultipleChoices {
		return fmt.Sprintf("HTTP %d %s", status, http.StatusText(status))
	}
	if failure := backend.NetworkFailure(err); failure != "" {
		return failure
	}
	if _, ok := errors.AsType[*smithy.DeserializationError](err); ok {
		return "the answer was cut short or malformed"
	}
	if operation, ok := errors.AsType[*smithy.OperationError](err); ok {
		return operation.Err.Error()
	}
	return strings.TrimPrefix(err.Error(), "failed to refresh cached credentials, ")
}
