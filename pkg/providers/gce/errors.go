package gce

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/api/googleapi"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

var (
	// errBadPath is a 404 for something other than the resource that was asked
	// for: its project, its zone or the API itself. It does not show that the resource is gone.
	errBadPath = errors.New("bad path")

	// volatile matches what differs between two failures with one cause.
	// Messages end up in Node conditions, where each change costs a write.
	volatile = regexp.MustCompile(` ?\(Code: '[^']*'\)|-[0-9]{10,}-[-0-9a-f]{20,}|stream ID [0-9]+; `)
	busy     = regexp.MustCompile(`(?i)operation in progress|is not ready`)
)

func newError(class error, message string, cause error) error {
	return backend.Explain(class, volatile.ReplaceAllString(message, ""), cause)
}

// classOf returns nil for a request that is wrong in itself.
func classOf(refusal *googleapi.Error, subject string) error {
	// A reason is spelled rateLimitExceeded in replies, and RATE_LIMIT_EXCEEDED in operations.
	reasons := sets.New(backend.Map(refusal.Errors, func(item googleapi.ErrorItem) string {
		return strings.ToLower(strings.ReplaceAll(item.Reason, "_", ""))
	})...)
	switch status := refusal.Code; {
	case status == http.StatusTooManyRequests, reasons.HasAny("ratelimitexceeded", "userratelimitexceeded",
		"resourceoperationrateexceeded", "concurrentoperationsquotaexceeded"):
		return providers.ErrThrottled
	case reasons.Has("quotaexceeded"):
		return providers.ErrQuota
	case reasons.Has("resourcenotready"), busy.MatchString(messageOf(refusal)):
		return providers.ErrTransient
	case status == http.StatusUnauthorized, status == http.StatusForbidden, reasons.Has("permissionserror"):
		return providers.ErrDenied
	case status == http.StatusConflict, reasons.HasAny("alreadyexists", "resourcealreadyexists"):
		return providers.ErrConflict
	case status == http.StatusNotFound, reasons.HasAny("notfound", "resourcenotfound"):
		// Only the path in the message tells a missing VM from a missing project.
		if subject != "" && strings.Contains(messageOf(refusal), subject+"'") {
			return providers.ErrNotFound
		}
		return errBadPath
	case status >= http.StatusInternalServerError, status == http.StatusRequestTimeout, reasons.Has("internalerror"):
		return providers.ErrTransient
	}
	return nil
}

func messageOf(refusal *googleapi.Error) string {
	messages := backend.Map(refusal.Errors, func(item googleapi.ErrorItem) string { return item.Message })
	return cmp.Or(refusal.Message, strings.Join(messages, "; "), fmt.Sprintf("HTTP %d %s", refusal.Code, http.StatusText(refusal.Code)))
}

func isUnauthorized(err error) bool {
	refusal, refused := errors.AsType[*googleapi.Error](err)
	return refused && refusal.Code == http.StatusUnauthorized
}

// operationError returns the failure inside an operation, in the form of a refused
// request. The SDK reports such a call as a success.
func operationError(op *computepb.Operation) error {
	refusal := &googleapi.Error{Code: int(op.GetHttpErrorStatusCode())}
	for _, failure := range op.GetError().GetErrors() {
		message := cmp.Or(failure.GetMessage(), failure.GetCode())
		for _, detail := range failure.GetErrorDetails() {
			if quota := detail.GetQuotaInfo(); quota != nil && !strings.Contains(message, "Quota '") {
				message += fmt.Sprintf(" (quota %s, limit %g)", cmp.Or(quota.GetLimitName(), quota.GetMetricName()), quota.GetLimit())
			}
		}
		refusal.Errors = append(refusal.Errors, googleapi.ErrorItem{Reason: failure.GetCode(), Message: message})
	}
	if len(refusal.Errors) == 0 && refusal.Code < http.StatusMultipleChoices {
		return nil
	}
	return refusal
}

// classify gives the error of one request its class and its message.
func classify(req request, err error) error {
	if err == nil || errors.Is(err, errNoToken) {
		return err
	}
	refusal, refused := errors.AsType[*googleapi.Error](err)
	if !refused {
		return newError(providers.ErrTransient, req.method.name+": "+describeFailure(err), err)
	}
	class, message := classOf(refusal, req.subject), req.method.name+": "+messageOf(refusal)
	switch {
	case errors.Is(class, providers.ErrDenied) && !isUnauthorized(err) && !strings.Contains(message, "'compute."):
		message += " (needs " + req.method.permission + ")"
	case errors.Is(class, errBadPath) && !req.method.writes:
		message += ": check the projects and api-endpoint in the cloud config"
	}
	return newError(class, message, err)
}

func describeFailure(err error) string { return cmp.Or(backend.NetworkFailure(err), err.Error()) }
