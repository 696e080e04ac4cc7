package backend

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
)

// Size measures an answer. Bytes alone would not bound the memory: an empty
// item takes a few bytes on the wire, and an SDK makes some 600 bytes of it.
type Size struct{ Bytes, Items int64 }

// ListLimits bound each page of a list, and all its pages together.
type ListLimits struct{ Page, Whole Size }

// maxPages ends a list whose every page points to another. No cloud comes near it.
const maxPages = 1000

// singleAnswer bounds an error, and any answer that is no page of a list. Hundreds can be under way at once.
var singleAnswer = Size{Bytes: 1 << 20, Items: 2000}

// TooLargeError is an answer that was dropped before it was decoded. A broken server or proxy could otherwise fill the memory.
type TooLargeError string

func (e TooLargeError) Error() string { return string(e) + ": check the endpoint and any proxy" }

// listRead is how much of one list has been read. It reaches LimitBody through the SDK, in the request's context.
type listRead struct {
	ListLimits
	bytes, items, pages atomic.Int64
}

type listReadKey struct{}

// ForList returns the context in which to fetch the pages of one list.
func ForList(ctx context.Context, limits ListLimits) context.Context {
	return context.WithValue(ctx, listReadKey{}, &listRead{ListLimits: limits})
}

// LimitBody reads and measures the whole body before an SDK can decode any of it. It fails with a [TooLargeError], or the read's error.
func LimitBody(ctx context.Context, response *http.Response, countItems func(body []byte) int) error {
	list, isPage := ctx.Value(listReadKey{}).(*listRead)
	if !isPage || response.StatusCode >= http.StatusMultipleChoices {
		list = &listRead{ListLimits: ListLimits{singleAnswer, singleAnswer}}
	}
	defer response.Body.Close()
	if list.pages.Add(1) > maxPages {
		return TooLargeError(fmt.Sprintf("the list does not end within %d pages", maxPages))
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, list.Page.Bytes+1))
	response.Body = io.NopCloser(bytes.NewReader(body))
	page := Size{int64(len(body)), int64(countItems(body))}
	whole := Size{list.bytes.Add(page.Bytes), list.items.Add(page.Items)}
	return cmp.Or(err, page.check(list.Page), whole.check(list.Whole))
}

func (s Size) check(limit Size) error {
	if s.Bytes > limit.Bytes || s.Items > limit.Items {
		return TooLargeError(fmt.Sprintf("the answer is over the limit of %d MiB or %d items", limit.Bytes>>20, limit.Items))
	}
	return nil
}
