package gce

import (
	"context"
	"sync/atomic"

	"cloud.google.com/go/auth"
	"golang.org/x/sync/singleflight"
)

// tokenCache keeps an access token, and renews it ahead of its expiry.
type tokenCache struct {
	source  auth.TokenProvider
	current atomic.Pointer[tokenKeeper]
}

// tokenKeeper lasts until the cloud rejects one of its tokens.
type tokenKeeper struct {
	cached auth.TokenProvider
	// The SDK's cache makes callers queue on a lock, each to fail in turn and
	// deaf to its context. Here they share one fetch, and may leave it.
	fetch singleflight.Group
}

func newTokenCache(source auth.TokenProvider) *tokenCache {
	c := &tokenCache{source: source}
	c.replace(nil)
	return c
}

// get returns a token, and a function to call if the cloud rejects it.
func (c *tokenCache) get(ctx context.Context) (token string, reject func(), err error) {
	keeper := c.current.Load()
	fetched := keeper.fetch.DoChan("", func() (any, error) { return keeper.cached.Token(context.WithoutCancel(ctx)) })
	select {
	case <-ctx.Done():
		return "", nil, ctx.Err()
	case result := <-fetched:
		if result.Err != nil {
			return "", nil, result.Err
		}
		return result.Val.(*auth.Token).Value, func() { c.replace(keeper) }, nil
	}
}

// replace forgets the token once, however many requests were refused with it.
func (c *tokenCache) replace(old *tokenKeeper) {
	c.current.CompareAndSwap(old, &tokenKeeper{cached: auth.NewCachedTokenProvider(c.source, nil)})
}
