// Command prepare builds the control plane if need be, and prints its folder.
// Running it first keeps the build out of any test's time-out.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/routegate/routegate/test/cluster"
)

func main() {
	dir, err := cluster.Programs(context.Background(), os.Stderr)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(dir)
}
