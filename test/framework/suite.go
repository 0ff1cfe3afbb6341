package framework

import (
	"flag"
	"fmt"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// RunSuite runs a package's specs in the same order on every machine, unless -ginkgo.seed gives another.
func RunSuite(t *testing.T, name string) {
	t.Helper()
	suite, _ := GinkgoConfiguration()
	seed := int64(1)
	flag.Visit(func(given *flag.Flag) {
		if given.Name == "ginkgo.seed" {
			seed = suite.RandomSeed
		}
	})
	suite.RandomSeed = seed

	var failures []string
	ReportAfterEach(func(spec SpecReport) {
		if spec.Failed() {
			failures = append(failures, fmt.Sprintf("%s\n%s\n%.1500s", spec.FullText(), spec.FailureLocation(), spec.FailureMessage()))
		}
	})
	RegisterFailHandler(Fail)
	RunSpecs(t, name, suite)
	for _, failure := range failures { // again, since a CI log often keeps only its end
		t.Log(failure)
	}
}
