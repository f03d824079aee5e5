// Package integration holds the tests that need programs other than Go. Run
// them with scripts/test, or with go test -tags integration.
package integration
