// Package property drives the real controllers through random histories on
// virtual time, and checks the promises at every write.
package property
