// Package mockcloud runs a make-believe AWS or GCE on a loopback port, for
// testing programs that manage routes and watch VMs.
//
// The servers speak the clouds' wire protocols, so unmodified SDKs and binaries
// work against them: EC2, STS and IMDS for [AWS]; Compute and its metadata
// server for [GCE]. The package imports no cloud SDK. It follows the clouds'
// documentation, and has not been compared with the clouds themselves.
//
// A test uses a [Cloud] in five ways:
//
//   - Point a program at it: [Cloud.Environ], [Cloud.Setenv], [Cloud.Config].
//   - Change the world behind the program's back: [Cloud.AddVM], [Cloud.SetState],
//     [Cloud.AddRoute], [Cloud.AddTable] and their kin. These bypass faults,
//     quotas and the call log, and panic when given a name that does not exist.
//   - Make the API misbehave: [Cloud.Inject], [Cloud.SetRateLimits],
//     [Cloud.SetRouteQuota], [Cloud.Allow].
//   - See what the program asked: [Cloud.Calls], [Cloud.Count], [Cloud.PermissionsUsed].
//   - Ask whether packets would arrive: [Cloud.Routed], [Cloud.RoutedAt]. This
//     oracle answers from the model alone, whatever the API has claimed.
//
// A shell can do much the same: VMs are launched, stopped, started and deleted
// through the clouds' own calls, and a JSON API under /mock/ has the faults, the
// VMs' states, the quotas, the call log and the oracle. The command in cmd/mockcloud serves a
// cloud and speaks that API; see docs/reference/mockcloud.md.
//
// A new cloud has one network with the subnets of its [Layout], and no VMs. On
// AWS the main route table is tagged for [ClusterName], and EC2's documented
// rate limits apply. Any credential is accepted, but there must be one:
// signatures are not checked.
package mockcloud
