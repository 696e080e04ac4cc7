// Package gce is routegate's backend for Google Compute Engine. Importing it
// registers the cloud provider "gce".
//
// It may import Google's SDKs and pkg/providers. It imports no controller.
package gce
