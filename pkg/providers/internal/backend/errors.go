// Package backend holds what the AWS and GCE backends have in common.
package backend

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"

	"github.com/routegate/routegate/internal/sanitize"
	"github.com/routegate/routegate/pkg/providers"
)

// Explain returns an error that reads as message, and matches cause and class. Either may be nil.
func Explain(class error, message string, cause error) error {
	return &explainedError{sanitize.Message(message), errors.Join(class, cause)}
}

// Errorf returns an error of the class. It does not wrap an error among args, whose own class is therefore lost.
func Errorf(class error, format string, args ...any) error {
	return Explain(class, fmt.Sprintf(format, args...), nil)
}

type explainedError struct {
	message string
	cause   error
}

func (e *explainedError) Error() string { return e.message }
func (e *explainedError) Unwrap() error { return e.cause }

// IsTimeout reports whether a request ran out of time, at any layer.
func IsTimeout(err error) bool {
	timeout, ok := errors.AsType[net.Error](err)
	return errors.Is(err, context.DeadlineExceeded) || ok && timeout.Timeout()
}

// IsTemporary reports whether the same call may well succeed later.
func IsTemporary(err error) bool {
	return errors.Is(err, providers.ErrTransient) || errors.Is(err, providers.ErrThrottled)
}

// NetworkFailure says why a request got no usable answer. It leaves out the URL and the
// local port, so that each attempt reads the same. It returns "" for any other error.
func NetworkFailure(err error) string {
	tooLarge, _ := errors.AsType[TooLargeError](err)
	dns, _ := errors.AsType[*net.DNSError](err)
	op, _ := errors.AsType[*net.OpError](err)
	request, _ := errors.AsType[*url.Error](err)
	switch {
	case tooLarge != "":
		return tooLarge.Error()
	case IsTimeout(err):
		return "no answer in time"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the connection was closed"
	case dns != nil:
		return "cannot resolve " + dns.Name
	case op != nil && op.Op == "dial":
		return fmt.Sprintf("dial %v: %v", op.Addr, op.Err)
	case op != nil:
		return fmt.Sprint(op.Err)
	case request != nil:
		return request.Err.Error()
	}
	return ""
}
