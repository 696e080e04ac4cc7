// Package providers is the contract between routegate's controllers and a cloud.
//
// A backend implements [Cloud] in a package of its own and calls [Register]
// from its init function. This package imports no cloud SDK.
package providers

//go:generate go tool mockgen -source=cloud.go -destination=providertest/mock_cloud.go -package=providertest
