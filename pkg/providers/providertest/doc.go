// Package providertest helps to test code on either side of [providers.Cloud]:
// [Conformance] checks a backend, and [MockCloud] stands in for one.
//
// It imports no cloud SDK and no backend.
package providertest
