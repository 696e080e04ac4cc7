package aws

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/aws/smithy-go"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/routegate/routegate/internal/pace"
	"github.com/routegate/routegate/internal/sanitize"
	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/test/mockcloud"
)

// rewriteAnswers edits the mock's answers on their way to a backend that is opened later.
func (f *fixture) rewriteAnswers(pattern, replacement string) {
	f.Helper()
	upstream, err := url.Parse(os.Getenv("AWS_ENDPOINT_URL"))
	f.must(err)
	proxy, match := httputil.NewSingleHostReverseProxy(upstream), regexp.MustCompile(pattern)
	proxy.ModifyResponse = func(response *http.Response) error {
		body, err := io.ReadAll(response.Body)
		err = errors.Join(err, response.Body.Close())
		response.Body = io.NopCloser(bytes.NewReader(match.ReplaceAll(body, []byte(replacement))))
		response.Header.Del("Content-Length")
		return err
	}
	server := httptest.NewServer(proxy)
	f.Cleanup(server.Close)
	f.Setenv("AWS_ENDPOINT_URL", server.URL)
}

func countedCalls(t *testing.T, operation action, outcome string) float64 {
	t.Helper()
	families, err := legacyregistry.DefaultGatherer.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if labels := metric.GetLabel(); family.GetName() == "routegate_cloud_calls_total" &&
				labels[0].GetValue() == string(operation) && labels[1].GetValue() == outcome {
				return metric.GetCounter().GetValue()
			}
		}
	}
	return 0
}

func TestPassingFaultsAreRetriedAndEachAttemptIsCounted(t *testing.T) {
	f := newFixture(t)
	f.list() // The first read also finds the VPC.
	before := map[string]float64{}
	for _, outcome := range []string{"throttled", "transient", "ok"} {
		before[outcome] = countedCalls(t, describeRouteTables, outcome)
	}
	f.mock.Inject(mockcloud.Fault{Fail: mockcloud.Throttled, Times: 1})
	f.mock.Inject(mockcloud.Fault{Fail: mockcloud.Internal, Skip: 1, Times: 1})
	f.list()
	for outcome, count := range before {
		if got := countedCalls(t, describeRouteTables, outcome) - count; got != 1 {
			t.Errorf("%v attempts were counted as %s, want 1", got, outcome)
		}
	}
}

func TestErrorsAreShortStableAndClassified(t *testing.T) {
	for name, tc := range map[string]struct {
		fault    mockcloud.Fault
		class    error
		part     string
		attempts int
	}{
		"denied":     {mockcloud.Fault{Fail: mockcloud.Denied}, providers.ErrDenied, "grant ec2:CreateRoute", 1},
		"expired":    {mockcloud.Fault{Fail: mockcloud.Expired}, providers.ErrDenied, "check the credentials", 1},
		"throttled":  {mockcloud.Fault{Fail: mockcloud.Throttled}, providers.ErrThrottled, "RequestLimitExceeded", maxAttempts},
		"outage":     {mockcloud.Fault{Fail: mockcloud.Outage}, providers.ErrTransient, "Unavailable", maxAttempts},
		"disconnect": {mockcloud.Fault{Fail: mockcloud.Disconnect}, providers.ErrTransient, "CreateRoute", maxAttempts},
		"novel": {mockcloud.Fault{Error: &mockcloud.Error{Status: 400, Code: "Novel", Message: "a\u202eb" + strings.Repeat("c", 5000)}},
			nil, `Novel: a\u202ebccc`, 1},
	} {
		t.Run(name, func(t *testing.T) {
			f := newMock(t)
			t.Setenv("AWS_MAX_ATTEMPTS", "7")
			spec := f.spec(f.open(hostedConfig).add(mockcloud.VM{}), podCIDR)
			f.mock.Inject(tc.fault)
			first := f.cloud.CreateRoute(f.ctx, spec)
			wantError(t, first, tc.class, tc.part)
			f.wantCalls(mockcloud.Writes, tc.attempts)
			if second := f.cloud.CreateRoute(f.ctx, spec); fmt.Sprint(second) != first.Error() || len(first.Error()) > sanitize.MessageLimit {
				t.Errorf("the message is long or changes:\n%v\n%v", first, second)
			}
		})
	}
}

func TestWhatVariesIsCutFromTheCloudsMessage(t *testing.T) {
	for _, tail := range []string{". Encoded authorization failure message: Zx81", " (Request ID: 5f1c)", ".\n\nThe string to sign was 2026"} {
		if got := summarize(&smithy.GenericAPIError{Code: "Code", Message: "No" + tail}); got != "Code: No" {
			t.Errorf("summary = %q", got)
		}
	}
}

func TestUnreachableCloudIsTransient(t *testing.T) {
	f := newFixture(t)
	f.mock.Close()
	wantError(t, f.listErr(), providers.ErrTransient, "dial "+strings.TrimPrefix(f.mock.URL(), "http://"))
}

func TestBrokenAnswersAreNoShortLists(t *testing.T) {
	for name, edit := range map[string][2]string{
		"cut short":     {`(?s)</routeSet>.*`, ""},
		"endless pages": {`</routeTableSet>`, "</routeTableSet><nextToken>again</nextToken>"},
		"empty":         {`(?s)^.*$`, ""},
		"a login page":  {`(?s)^.*$`, "<html><body>Sign in</body></html>"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newMock(t)
			f.rewriteAnswers(edit[0], edit[1])
			if list, err := f.open(hostedConfig).cloud.ListRoutes(f.ctx); err == nil {
				t.Errorf("ListRoutes = %+v", list)
			}
		})
	}
}

func TestBlankAnswerIsNoProofOfAbsence(t *testing.T) {
	for _, body := range []string{"", "<html><body>Sign in</body></html>"} {
		f := newMock(t)
		f.rewriteAnswers(`(?s)^.*$`, body)
		_, ids := f.open(hostedConfig).addMany(1, mockcloud.VM{})
		wantError(t, f.cloud.GetVMs(f.ctx, ids)[ids[0]].Err, providers.ErrTransient, "DescribeInstances")
	}
}

func TestHangingWriteDelaysNoOther(t *testing.T) {
	f := newFixture(t)
	stuck := f.spec(f.add(mockcloud.VM{}), nthRange(9))
	hang := f.mock.Inject(mockcloud.Fault{Destination: stuck.Destination, Hang: true})
	ctx, cancel := context.WithCancel(f.ctx)
	done := make(chan error)
	go func() { done <- f.cloud.CreateRoute(ctx, stuck) }()
	f.eventually(func() bool { return hang.Hits() > 0 })
	f.join(f.add(mockcloud.VM{}), podCIDR)
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("the hanging write ended with %v", err)
	}
}

func TestStopFinishesWhatIsSentAndDropsWhatIsQueued(t *testing.T) {
	f := newFixture(t)
	vm := f.add(mockcloud.VM{Forwarding: true})
	f.cloud.client.pacers[createRoute] = pace.New(0.001, 1)
	held := f.mock.Inject(mockcloud.Fault{On: mockcloud.Writes, Hold: true})
	stop := make(chan struct{})
	cloud := f.cloud.WithGuard(providers.Guard{Stop: stop})
	sent, queued := make(chan error), make(chan error)
	go func() { sent <- cloud.CreateRoute(f.ctx, f.spec(vm, podCIDR)) }()
	f.eventually(func() bool { return held.Hits() > 0 })
	go func() { queued <- cloud.CreateRoute(f.ctx, f.spec(vm, nthRange(9))) }()
	close(stop)
	wantError(t, <-queued, providers.ErrTransient, "was not sent")
	held.Lift()
	f.must(<-sent)
	f.wantRouted(vm, podCIDR)
}

func TestGuardIsCheckedAfterTheWaitInTheRateLimiter(t *testing.T) {
	f := newFixture(t)
	spec := f.spec(f.add(mockcloud.VM{}), podCIDR)
	const interval = 200 * time.Millisecond
	errLeaseLost, start := errors.New("the lease has passed"), time.Now()
	f.cloud.client.pacers[createRoute] = pace.New(float64(time.Second/interval), 1)
	f.must(f.cloud.client.pacers[createRoute].Wait(f.ctx, nil))
	counted := countedCalls(t, createRoute, "error")
	cloud := f.cloud.WithGuard(providers.Guard{Check: func() error {
		if time.Since(start) < interval/2 {
			return nil
		}
		return errLeaseLost
	}})
	if err := cloud.CreateRoute(f.ctx, spec); !errors.Is(err, errLeaseLost) || countedCalls(t, createRoute, "error") != counted {
		t.Errorf("CreateRoute = %v, want the guard's error, and no call counted", err)
	}
	f.wantCalls(mockcloud.Writes, 0)
}

func TestAnswersAreBounded(t *testing.T) {
	for status, want := range map[int]string{http.StatusBadGateway: "HTTP 502", http.StatusOK: "over the limit of 32 MiB"} {
		f := newMock(t)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			for chunk := []byte("<p>" + strings.Repeat("x", 1<<16) + "</p>"); ; {
				if _, err := w.Write(append([]byte("<div>"), chunk...)); err != nil {
					return
				}
			}
		}))
		t.Cleanup(server.Close)
		t.Setenv("AWS_ENDPOINT_URL", server.URL)
		f.open(hostedConfig).cloud.client.attempts = 1
		wantError(t, f.listErr(), providers.ErrTransient, want)
	}
}

func TestPagesAreBounded(t *testing.T) {
	f := newFixture(t)
	f.mock.Inject(mockcloud.Fault{EndlessPages: true})
	wantError(t, f.listErr(), providers.ErrTransient, "1000 pages")
}

func TestBlankPageEndsNoListOfTables(t *testing.T) {
	f := newFixture(t)
	f.mock.AddTable(mockcloud.Table{Tags: clusterTags})
	f.list()
	f.mock.Inject(mockcloud.Fault{PageSize: 1})
	f.mock.Inject(mockcloud.Fault{Page: 2, Error: &mockcloud.Error{Status: http.StatusOK, Body: "{}"}})
	wantError(t, f.listErr(), providers.ErrTransient, "proxy")
}
