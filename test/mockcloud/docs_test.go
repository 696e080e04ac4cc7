package mockcloud

import (
	"os"
	"strings"
	"testing"
)

func TestDocsListEveryCall(t *testing.T) {
	page, err := os.ReadFile("../../docs/reference/mockcloud.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, kind := range []Kind{AWS, GCE} {
		for _, op := range New(t, kind).implemented() {
			if !strings.Contains(string(page), "`"+string(op)+"`") {
				t.Errorf("docs/reference/mockcloud.md does not list %s", op)
			}
		}
	}
}
