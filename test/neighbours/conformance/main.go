// Command conformance is Kubernetes' e2e test program, with only the tests of
// pod networking linked in. It takes the same flags. `make test-conformance`
// runs it in the lab.
package main

import (
	"flag"
	"os"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	_ "k8s.io/kubernetes/test/e2e/common/network" // Registers the tests.
	"k8s.io/kubernetes/test/e2e/framework"
)

// exitOnFailure stands in for a *testing.T.
type exitOnFailure struct{}

func (exitOnFailure) Fail() { os.Exit(1) }

func main() {
	framework.RegisterCommonFlags(flag.CommandLine)
	framework.RegisterClusterFlags(flag.CommandLine)
	flag.Parse()
	framework.AfterReadingAllFlags(&framework.TestContext)
	gomega.RegisterFailHandler(framework.Fail)
	suite, reporter := framework.CreateGinkgoConfig()
	ginkgo.RunSpecs(exitOnFailure{}, "Pod networking", suite, reporter)
}
