package shadow

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"

	v1 "k8s.io/api/core/v1"

	"github.com/routegate/routegate/internal/plan"
)

var nodePath = regexp.MustCompile(`/api/v1/nodes/([^/]+)(?:/status)?$`)

type transport struct {
	next   http.RoundTripper
	shadow *Shadow
}

// Transport returns a transport to the API server that sends only GET requests.
func (s *Shadow) Transport(next http.RoundTripper) http.RoundTripper { return transport{next, s} }

func (t transport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet {
		return t.next.RoundTrip(req)
	}
	if req.Body != nil {
		defer req.Body.Close()
	}
	switch node := nodePath.FindStringSubmatch(req.URL.Path); {
	case node != nil && req.Method == http.MethodDelete:
		t.shadow.intend(deleteNode(node[1]), intent{node: node[1], reason: "its VM is gone, and the Node is still there"})
	case node != nil && req.Method == http.MethodPatch:
		t.notePatch(node[1], req.Body)
		// The caller goes on with the Node that a patch returns, so it gets the Node as it is.
		get := req.Clone(req.Context())
		get.Method, get.Body, get.GetBody, get.ContentLength = http.MethodGet, nil, nil, 0
		get.URL.Path = strings.TrimSuffix(get.URL.Path, node[0]) + "/api/v1/nodes/" + node[1]
		return t.next.RoundTrip(get)
	}
	return &http.Response{
		StatusCode: http.StatusOK, Request: req, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(strings.NewReader(`{"apiVersion":"v1","kind":"Status","status":"Success"}`)),
	}, nil
}

// notePatch looks for the two writes that close a gate. The condition's carries the reason.
func (t transport) notePatch(name string, body io.Reader) {
	var patch v1.Node
	if json.NewDecoder(body).Decode(&patch) != nil {
		return
	}
	if condition := plan.ConditionOf(&patch); condition.Status == v1.ConditionTrue {
		t.shadow.intend(closeGate(name), intent{node: name, reason: "the node still takes pods: " + string(condition.Cause) + ": " + condition.Message})
	} else if plan.HasTaint(&patch, t.shadow.gateTaint) {
		t.shadow.intend(closeGate(name), intent{node: name})
	}
}

func closeGate(node string) intentKey  { return intentKey{CloseGate, "close the gate of Node " + node} }
func deleteNode(node string) intentKey { return intentKey{DeleteNode, "delete Node " + node} }
