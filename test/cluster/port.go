package cluster

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// The ports lie below the range that kernels hand out by themselves.
const (
	firstPort = 20000
	portCount = 10000
)

// ReservePort returns a free loopback TCP port for a child process to listen
// on. No other caller, in any process, gets it before release is called.
func ReservePort() (port int, release func(), err error) {
	for range 1000 {
		port = firstPort + rand.IntN(portCount)
		// The UDP port of the same number is the lock: it leaves the TCP port
		// free, and the kernel drops it when this process ends.
		var lock net.PacketConn
		if lock, err = net.ListenPacket("udp", address(port)); err != nil {
			continue
		}
		if err = probe(port); err == nil {
			return port, func() { _ = lock.Close() }, nil
		}
		_ = lock.Close()
	}
	return 0, nil, fmt.Errorf("find a free loopback port: %w", err)
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

func probe(port int) error {
	listener, err := net.Listen("tcp", address(port))
	if err != nil {
		return err
	}
	return listener.Close()
}
