// Command cloud-controller-manager is routegate, for AWS and GCE.
package main

import (
	"os"

	"github.com/routegate/routegate/internal/app"

	// Each import registers one cloud.
	_ "github.com/routegate/routegate/pkg/providers/aws"
	_ "github.com/routegate/routegate/pkg/providers/gce"
)

func main() {
	os.Exit(app.Main())
}
