// Command routegate-probe runs on every node's pod network, and keeps testing the
// path to the peers that the manager names. See docs/how-it-works/probe.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/routegate/routegate/internal/probe"
	"github.com/routegate/routegate/internal/version"
)

func main() {
	pod := flag.String("pod-uid", "", "The UID of this pod, by which other probes know it.")
	file := flag.String("challenge-file", "/etc/routegate-probe/challenge", "The file that holds this pod's annotation "+probe.Annotation+".")
	showVersion := flag.Bool("version", false, "Print the version and exit.")
	flag.Parse()
	if *showVersion {
		fmt.Println(version.String())
		return
	}
	if err := run(*pod, *file); err != nil && !errors.Is(err, context.Canceled) {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func run(pod, file string) error {
	if pod == "" {
		return errors.New("--pod-uid is not set: pass the pod's metadata.uid, as the chart does")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{Port: probe.Port})
	if err != nil {
		return err
	}
	p := probe.Probe{Pod: pod, Port: probe.Port}
	ended := make(chan error, 2)
	go func() { ended <- p.Serve(ctx, listener) }()
	monitor := probe.Monitor{
		ReadChallenge: func() ([]byte, error) { return os.ReadFile(file) },
		Call:          p.Call,
		SetReady:      (&probe.Readiness{Address: fmt.Sprint(":", probe.ReadyPort)}).Set,
		Log:           os.Stdout,
	}
	go func() { ended <- monitor.Run(ctx) }()
	return <-ended
}
