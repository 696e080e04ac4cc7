package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"
)

func echoConnections(listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			_, _ = io.Copy(conn, conn)
		}()
	}
}

// serveHold uses one TCP connection to a pod until it breaks. It sends the headers
// once it is connected, and at the end the time until which the connection worked.
func serveHold(w http.ResponseWriter, r *http.Request) {
	conn, err := net.DialTimeout("tcp", net.JoinHostPort(r.URL.Query().Get("to"), heldPort), dialTimeout)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer conn.Close()
	_ = http.NewResponseController(w).Flush()
	for buffer := []byte{0}; ; time.Sleep(streamInterval) {
		sent := time.Now()
		_ = conn.SetDeadline(sent.Add(5 * time.Second))
		if _, err = conn.Write(buffer); err == nil {
			_, err = conn.Read(buffer)
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			fmt.Fprintln(w, sent.UnixNano())
			return
		} else if err != nil {
			// The pod has closed the connection, and the network has carried that news.
			fmt.Fprintln(w, time.Now().UnixNano())
			return
		}
	}
}
