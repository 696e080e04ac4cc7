package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"k8s.io/klog/v2"

	"github.com/routegate/routegate/internal/sanitize"
	"github.com/routegate/routegate/pkg/providers"
	"github.com/routegate/routegate/pkg/providers/internal/backend"
)

// The SDK's default is a timestamp, which EC2 would repeat in each denial.
const sessionName = "routegate"

// loadSDKConfig reads the environment and the shared files. It makes no call.
func loadSDKConfig(ctx context.Context, s *cloudConfig, region string) (aws.Config, error) {
	// The SDK fetches credentials outside its caller's deadline, so the client needs its own.
	httpClient := awshttp.NewBuildableClient().WithTimeout(requestTimeout).
		WithTransportOptions(func(t *http.Transport) { t.MaxIdleConnsPerHost = t.MaxIdleConns })
	logger := klog.FromContext(ctx)
	loaded, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(region),
		config.WithHTTPClient(httpClient),
		config.WithAPIOptions([]func(*middleware.Stack) error{countRequests, limitBodies}),
		config.WithEC2IMDSEndpoint(s.override(serviceMetadata, region).URL),
		config.WithEndpointCredentialOptions(func(o *endpointcreds.Options) { o.HTTPClient = httpClient }),
		config.WithWebIdentityRoleCredentialOptions(func(o *stscreds.WebIdentityRoleOptions) {
			o.RoleSessionName = cmp.Or(o.RoleSessionName, sessionName)
		}),
		config.WithLogger(logging.LoggerFunc(func(_ logging.Classification, format string, args ...any) {
			logger.V(2).Info("AWS SDK", "message", sanitize.Message(fmt.Sprintf(format, args...)))
		})))
	if err != nil {
		return aws.Config{}, fmt.Errorf("the AWS SDK's settings are unusable: %w: correct the AWS_* variables or the shared config file", err)
	}
	return loaded, nil
}

var errNoCredentials = errors.New("no credentials")

// credentialSource is a provider whose errors say where credentials were sought.
type credentialSource struct {
	name string
	// cache returns the SDK's provider.
	cache func() (*aws.CredentialsCache, error)
	// guessed is set when no setting chose this source. If it does not answer, there probably are no credentials at all.
	guessed bool
	// base signs the requests that fetch this source's credentials.
	base    *credentialSource
	expires atomic.Bool
}

// defaultChain sets the SDK's default chain of credentials up anew whenever a shared
// file changes. The SDK reads those files once, and would never see a rotated key.
func defaultChain(env config.EnvConfig, load func() (aws.Config, error)) func() (*aws.CredentialsCache, error) {
	var mu sync.Mutex
	var cache *aws.CredentialsCache
	var loadedFrom [2]string
	return func() (*aws.CredentialsCache, error) {
		mu.Lock()
		defer mu.Unlock()
		// Both files are optional.
		keys, _ := os.ReadFile(cmp.Or(env.SharedCredentialsFile, config.DefaultSharedCredentialsFilename()))
		settings, _ := os.ReadFile(cmp.Or(env.SharedConfigFile, config.DefaultSharedConfigFilename()))
		if files := [2]string{string(keys), string(settings)}; cache == nil || files != loadedFrom {
			sdk, err := load()
			if err != nil {
				return nil, err
			}
			// LoadDefaultConfig wraps every provider in a cache.
			cache, loadedFrom = sdk.Credentials.(*aws.CredentialsCache), files
		}
		return cache, nil
	}
}

func newCredentialSource(ctx context.Context, sdk aws.Config, s *cloudConfig) *credentialSource {
	// A malformed environment has already failed loadSDKConfig.
	env, _ := config.NewEnvConfig()
	source := &credentialSource{cache: defaultChain(env, func() (aws.Config, error) { return loadSDKConfig(context.WithoutCancel(ctx), s, sdk.Region) })}
	switch {
	case env.Credentials.HasKeys():
		source.name = "AWS_ACCESS_KEY_ID"
	case env.WebIdentityTokenFilePath != "":
		source.name = fmt.Sprintf("web identity (role %s, token file %s)", env.RoleARN, env.WebIdentityTokenFilePath)
	case env.SharedConfigProfile != "":
		source.name = "profile " + env.SharedConfigProfile
	case env.ContainerCredentialsEndpoint != "" || env.ContainerCredentialsRelativePath != "":
		source.name = "the container endpoint " + cmp.Or(env.ContainerCredentialsRelativePath, env.ContainerCredentialsEndpoint)
	default:
		source.name, source.guessed = "the default profile or the instance's role", true
	}
	if s.Global.RoleARN == "" {
		return source
	}
	sdk.Credentials = source
	role := aws.NewCredentialsCache(stscreds.NewAssumeRoleProvider(newSTSClient(sdk, s), s.Global.RoleARN,
		func(o *stscreds.AssumeRoleOptions) { o.RoleSessionName = sessionName }))
	name := s.errorf("RoleARN", "role %s", s.Global.RoleARN).Error()
	return &credentialSource{name: name, cache: func() (*aws.CredentialsCache, error) { return role, nil }, base: source}
}

func newSTSClient(sdk aws.Config, s *cloudConfig) *sts.Client {
	return sts.NewFromConfig(sdk, func(o *sts.Options) {
		if endpoint := s.override(serviceSTS, sdk.Region).URL; endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
		if s.Global.SourceARN != "" {
			account := rolePattern.FindStringSubmatch(s.Global.RoleARN)[1]
			o.APIOptions = append(o.APIOptions,
				smithyhttp.SetHeaderValue("x-amz-source-account", account),
				smithyhttp.SetHeaderValue("x-amz-source-arn", s.Global.SourceARN))
		}
	})
}

func (s *credentialSource) Retrieve(ctx context.Context) (credentials aws.Credentials, err error) {
	cache, err := s.cache()
	if err == nil {
		credentials, err = cache.Retrieve(ctx)
	}
	if err == nil {
		s.expires.Store(credentials.CanExpire)
		return credentials, nil
	}
	if ctx.Err() != nil {
		// Running out of time says nothing about the credentials.
		return aws.Credentials{}, ctx.Err()
	}
	if inner, ok := errors.AsType[unsentError](err); ok {
		return aws.Credentials{}, inner // The base has failed, and has said why.
	}
	class := providers.ErrDenied
	if isOutage(err) && !s.guessed {
		class = providers.ErrTransient
	}
	return aws.Credentials{}, unsentError{backend.Explain(class, fmt.Sprintf("no credentials from %s: %s", s.name, summarize(err)), errNoCredentials)}
}

// discard drops credentials that EC2 has rejected. After a failed renewal, the SDK would keep them for a minute
// or more, and hide the failure. It reports whether they were temporary, since only then will the next ones differ.
func (s *credentialSource) discard() bool {
	if s.base != nil {
		s.base.discard()
	}
	if cache, err := s.cache(); err == nil {
		cache.Invalidate()
	}
	return s.expires.Load()
}
