// Command pod is what runs in the lab's pods.
//
//	pod                   waits, as a sandbox's pause container does
//	pod serve             answers other pods, and dials them when the lab asks
//	pod dial ADDRESS...   connects once to the server at each address
//	pod webhook CERT KEY  is an admission webhook, with this certificate and key in PEM
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	// The lab's requests come to controlPort, and other pods' packets to peerPort.
	controlPort = "8080"
	peerPort    = "8081"
	// heldPort takes the connections that other pods keep open.
	heldPort    = "8082"
	dialTimeout = 2 * time.Second
)

func main() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	switch {
	case len(os.Args) == 1:
	case os.Args[1] == "serve":
		go func() { log.Fatal(serve()) }()
	case os.Args[1] == "webhook":
		go func() { log.Fatal(serveWebhook(os.Args[2], os.Args[3])) }()
	case os.Args[1] == "dial":
		if err := dial(os.Args[2:]); err != nil {
			log.Fatal(err)
		}
		return
	default:
		log.Fatalf("unknown command %q: use serve or dial", os.Args[1])
	}
	<-stop
}

func serve() error {
	connections, err := net.Listen("tcp", ":"+peerPort)
	if err != nil {
		return err
	}
	datagrams, err := net.ListenPacket("udp", ":"+peerPort)
	if err != nil {
		return err
	}
	held, err := net.Listen("tcp", ":"+heldPort)
	if err != nil {
		return err
	}
	http.HandleFunc("/dial", func(w http.ResponseWriter, r *http.Request) {
		if err := dial(r.URL.Query()["to"]); err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	})
	http.HandleFunc("/stream", serveStream)
	http.HandleFunc("/hold", serveHold)
	failed := make(chan error)
	go func() { failed <- echoConnections(held) }()
	go func() { failed <- tellSources(connections) }()
	go func() { failed <- echo(datagrams) }()
	go func() { failed <- http.ListenAndServe(":"+controlPort, nil) }()
	return <-failed
}

// tellSources tells each caller which address its connection came from.
func tellSources(listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		_, _ = io.WriteString(conn, conn.RemoteAddr().String())
		_ = conn.Close()
	}
}

func dial(addresses []string) error {
	if len(addresses) == 0 {
		return errors.New("no address to dial")
	}
	var errs []error
	for _, address := range addresses {
		errs = append(errs, dialOnce(address))
	}
	return errors.Join(errs...)
}

func dialOnce(address string) error {
	conn, err := net.DialTimeout("tcp", net.JoinHostPort(address, peerPort), dialTimeout)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		return err
	}
	source, err := io.ReadAll(conn)
	if err == nil && string(source) != conn.LocalAddr().String() {
		return fmt.Errorf("%s saw %s in place of %s", address, source, conn.LocalAddr())
	}
	return err
}
