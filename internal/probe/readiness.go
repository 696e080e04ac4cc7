package probe

import "net"

// Readiness answers the kubelet's TCP readiness check, by listening only while the probe is ready.
type Readiness struct {
	Address  string
	listener net.Listener
}

// Set opens or closes the port.
func (r *Readiness) Set(ready bool) (err error) {
	switch {
	case ready && r.listener == nil:
		if r.listener, err = net.Listen("tcp", r.Address); err == nil {
			go hangUpOnAll(r.listener)
		}
	case !ready && r.listener != nil:
		err, r.listener = r.listener.Close(), nil
	}
	return err
}

func hangUpOnAll(listener net.Listener) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		_ = conn.Close()
	}
}
