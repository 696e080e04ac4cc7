package aws

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/routegate/routegate/internal/metrics"
	"github.com/routegate/routegate/internal/pace"
	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

// action is an EC2 API action. Each has its own IAM permission and token bucket.
type action string

const (
	describeInstances   action = "DescribeInstances"
	describeRouteTables action = "DescribeRouteTables"
	describeZones       action = "DescribeAvailabilityZones"
	describeTopology    action = "DescribeInstanceTopology"
	describeInterfaces  action = "DescribeNetworkInterfaces"
	createRoute         action = "CreateRoute"
	replaceRoute        action = "ReplaceRoute"
	deleteRoute         action = "DeleteRoute"
	modifyInstance      action = "ModifyInstanceAttribute"
	modifyInterface     action = "ModifyNetworkInterfaceAttribute"
)

func (a action) permission() string { return "ec2:" + string(a) }

func (a action) writes() bool { return !strings.HasPrefix(string(a), "Describe") }

// buckets are EC2's documented defaults.
var buckets = map[action]struct{ size, refill float64 }{
	describeInstances:   {100, 20},
	describeRouteTables: {100, 20},
	describeZones:       {100, 20},
	describeTopology:    {1, 1},
	describeInterfaces:  {100, 20},
	createRoute:         {50, 5},
	replaceRoute:        {50, 5},
	deleteRoute:         {50, 5},
	modifyInstance:      {50, 5},
	modifyInterface:     {100, 5},
}

const (
	// Requests do not arrive as evenly as they leave, so the pacers use only a share of each bucket.
	sizeShare   = 0.9
	refillShare = 0.99

	requestTimeout = 30 * time.Second
	maxAttempts    = 3
	maxRetryDelay  = 200 * time.Millisecond
)

// client sends requests to EC2: paced, with a deadline, and retried.
type client struct {
	ec2         *ec2.Client
	credentials *credentialSource
	pacers      map[action]*pace.Pacer
	timeout     time.Duration
	attempts    int
	guard       providers.Guard
}

func newClient(ctx context.Context, s *cloudConfig, region string) (*client, error) {
	sdk, err := loadSDKConfig(ctx, s, region)
	if err != nil {
		return nil, err
	}
	c := &client{credentials: newCredentialSource(ctx, sdk, s), pacers: map[action]*pace.Pacer{}, timeout: requestTimeout, attempts: maxAttempts}
	for action, bucket := range buckets {
		c.pacers[action] = pace.New(bucket.refill*refillShare, max(1, int(bucket.size*sizeShare)))
	}
	c.ec2 = ec2.NewFromConfig(sdk, s.override(serviceEC2, region).applyTo, func(options *ec2.Options) {
		options.Credentials = c.credentials
		options.Retryer = retry.NewStandard(func(o *retry.StandardOptions) {
			// The pacers already slow throttled calls down, and the controllers do the longer waiting.
			o.RateLimiter, o.MaxBackoff = ratelimit.None, maxRetryDelay
			o.Retryables = []retry.IsErrorRetryable{retry.IsErrorRetryableFunc(c.isRetryable)}
		})
	})
	return c, nil
}

// isRetryable leaves out time-outs. A write that timed out may have worked, and only a read can tell.
func (c *client) isRetryable(err error) aws.Ternary {
	renewed := rejectedCredentials[errorCode(err)] && c.credentials.discard()
	return aws.BoolTernary(renewed || isOutage(err) && !backend.IsTimeout(err))
}

func (o override) applyTo(options *ec2.Options) {
	if o.URL != "" {
		options.BaseEndpoint = &o.URL
	}
	if o.SigningRegion != "" {
		ec2.WithSigV4SigningRegion(o.SigningRegion)(options)
	}
	if o.SigningName != "" {
		ec2.WithSigV4SigningName(o.SigningName)(options)
	}
}

// withoutRetries shares the pacers of c.
func (c *client) withoutRetries() *client {
	once := *c
	once.attempts = 1
	return &once
}

// operation is a method of the SDK's client.
type operation[In, Out any] func(context.Context, *In, ...func(*ec2.Options)) (*Out, error)

func call[In, Out any](ctx context.Context, c *client, send operation[In, Out], in *In) (*Out, error) {
	out, err := send(ctx, in, c.options)
	return out, c.explain(err)
}

// options sets up one call of the SDK. Both steps lie inside the SDK's retry loop, so they apply to every attempt.
// The guard comes after signing, because signing may wait for new credentials.
func (c *client) options(options *ec2.Options) {
	options.RetryMaxAttempts = c.attempts
	options.APIOptions = append(options.APIOptions, func(stack *middleware.Stack) error {
		return errors.Join(
			stack.Finalize.Insert(middleware.FinalizeMiddlewareFunc("routegate.Pace", c.pace), "Retry", middleware.After),
			stack.Finalize.Insert(middleware.FinalizeMiddlewareFunc("routegate.CheckGuard", c.checkGuard), "Signing", middleware.After))
	})
}

// pace waits for the action's token bucket. The attempt's deadline starts after that wait.
func (c *client) pace(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
	pacer := c.pacers[action(middleware.GetOperationName(ctx))]
	if err := pacer.Wait(ctx, c.guard.Stop); err != nil {
		return middleware.FinalizeOutput{}, middleware.Metadata{}, unsentError{backend.Interrupted(err)}
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	out, metadata, err := next.HandleFinalize(ctx, in)
	if errors.Is(classOf(err), providers.ErrThrottled) {
		pacer.Throttled()
	}
	return out, metadata, err
}

func (c *client) checkGuard(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
	if !action(middleware.GetOperationName(ctx)).writes() {
		return next.HandleFinalize(ctx, in)
	}
	if err := backend.CheckGuard(c.guard); err != nil {
		return middleware.FinalizeOutput{}, middleware.Metadata{}, unsentError{err}
	}
	out, metadata, err := next.HandleFinalize(ctx, in)
	if c.guard.Answered != nil {
		id, _ := awsmiddleware.GetRequestIDMetadata(metadata)
		c.guard.Answered(providers.Receipt{ID: id, Failed: err != nil})
	}
	return out, metadata, err
}

// countRequests counts each attempt of every SDK client: EC2, STS and metadata.
func countRequests(stack *middleware.Stack) error {
	count := func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
		start := time.Now()
		out, metadata, err := next.HandleFinalize(ctx, in)
		outcome := err
		if class := classOf(err); class != nil || errorCode(err) == codeDryRun {
			outcome = class
		}
		metrics.ObserveCloudCall(stack.ID(), time.Since(start), outcome)
		return out, metadata, err
	}
	return stack.Finalize.Add(middleware.FinalizeMiddlewareFunc("routegate.CountRequests", count), middleware.After)
}

// limitBodies bounds the answers that every SDK client reads.
func limitBodies(stack *middleware.Stack) error {
	limit := func(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (middleware.DeserializeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleDeserialize(ctx, in)
		if response, ok := out.RawResponse.(*smithyhttp.Response); ok && err == nil {
			if err = backend.LimitBody(ctx, response.Response, itemsInXML); err != nil {
				err = &smithy.DeserializationError{Err: err}
			}
		}
		return out, metadata, err
	}
	return stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc("routegate.LimitBodies", limit), middleware.After)
}
