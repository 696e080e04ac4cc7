// Package karpenter tests routegate beside Karpenter's own controllers, on a
// real control plane and the mock of AWS. Only the cloud provider is ours.
// Run it through `make test-karpenter`.
package karpenter
