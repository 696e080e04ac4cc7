// Package e2e checks the promises through the built binary, a real control
// plane and the mock clouds. It has only tests.
package e2e
