// Package compat checks that what the last release's docs show still works, and
// that what it stored is still understood. Run it with `make test-compat`.
//
// testdata/release holds what these same tests saw at commit f6da986, so no
// second build is needed. The rest of testdata is their input. A failure is a
// break: fix the product. If the break is meant, give its upgrade step in
// CHANGELOG.md, and remove only the broken lines from the record.
//
// To record a new release, or a new input, copy this folder into a checkout of
// the release, run this there, and copy testdata/release back:
//
//	CGO_ENABLED=0 go test -trimpath -tags compat ./test/compat -record
package compat
