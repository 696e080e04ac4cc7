package aws

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"golang.org/x/time/rate"

	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/test/mockcloud"
)

// bucketsOnly is an EC2 of nothing but token buckets. It has no socket, and so runs on virtual time.
type bucketsOnly struct {
	buckets          map[string]*rate.Limiter
	calls, throttled atomic.Int64
}

func (e *bucketsOnly) Do(request *http.Request) (*http.Response, error) {
	if err := request.ParseForm(); err != nil {
		return nil, err
	}
	time.Sleep(rand.N(300 * time.Millisecond))
	e.calls.Add(1)
	status, body := http.StatusOK, "<Response><return>true</return></Response>"
	if !e.buckets[request.Form.Get("Action")].Allow() {
		e.throttled.Add(1)
		status, body = http.StatusServiceUnavailable, "<Response><Errors><Error><Code>RequestLimitExceeded</Code></Error></Errors></Response>"
	}
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func TestBurstStaysNearTheTokenBucketsFloor(t *testing.T) {
	file := newMock(t).file("cloud.conf", hostedConfig)
	limits := mockcloud.EC2RateLimits()
	for _, nodes := range []int{300, 1000} {
		synctest.Test(t, func(t *testing.T) {
			server := &bucketsOnly{buckets: map[string]*rate.Limiter{}}
			for op, limit := range limits {
				server.buckets[string(op)] = rate.NewLimiter(rate.Limit(limit.PerSecond), limit.Burst)
			}
			opened, err := New(t.Context(), providers.Config{File: file})
			if err != nil {
				t.Fatal(err)
			}
			client := opened.(*cloud).client
			client.ec2 = ec2.New(client.ec2.Options(), func(o *ec2.Options) { o.HTTPClient = server })

			start := time.Now()
			var joins sync.WaitGroup
			for i := range nodes {
				joins.Go(func() {
					vm := providers.VM{ID: providers.VMID(fmt.Sprint("i-", i)), Hops: []providers.Hop{"eni-1"}}
					err := opened.EnableForwarding(t.Context(), vm)
					if err == nil {
						err = opened.CreateRoute(t.Context(), providers.RouteSpec{Table: "rtb-1", Destination: nthRange(i), Target: vm})
					}
					if err != nil {
						t.Error(err)
					}
				})
			}
			joins.Wait()

			limit := limits[mockcloud.Op(createRoute)]
			ratio := time.Since(start).Seconds() / (float64(nodes-limit.Burst) / limit.PerSecond)
			t.Logf("%d nodes: %.3f times the floor, %d calls, %d throttled", nodes, ratio, server.calls.Load(), server.throttled.Load())
			if ratio > 1.1 || server.throttled.Load() > 0 || server.calls.Load() != int64(2*nodes) {
				t.Error("want at most 1.1 times the floor, 2 calls a node and none throttled")
			}
		})
	}
}
