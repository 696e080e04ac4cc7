// Package moto tests the AWS backend against moto, an EC2 that this project did
// not write. The tests need the build tag "moto" and moto_server on PATH.
package moto
