package gce

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"testing"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// mask is a parsed fields parameter. An empty one keeps everything.
type mask map[string]mask

func parseMask(fields string) mask {
	scopes := []mask{{}}
	at := scopes[0]
	for _, token := range regexp.MustCompile(`\w+|[*(),]`).FindAllString(fields, -1) {
		switch token {
		case "(":
			scopes = append(scopes, at)
		case ")":
			scopes = scopes[:len(scopes)-1]
		case ",":
			at = scopes[len(scopes)-1]
		default:
			if at[token] == nil {
				at[token] = mask{}
			}
			at = at[token]
		}
	}
	return scopes[0]
}

// prune removes from decoded JSON what the mask leaves out.
func (m mask) prune(value any) {
	if len(m) == 0 {
		return
	}
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			m.prune(item)
		}
	case map[string]any:
		for key, item := range value {
			if inner, kept := m[key]; kept {
				inner.prune(item)
			} else if inner, kept := m["*"]; kept {
				inner.prune(item)
			} else {
				delete(value, key)
			}
		}
	}
}

// masking cuts replies down to the fields that were asked for, as the cloud
// does, so that a test fails if the backend reads one that its mask lacks.
type masking struct{ next http.RoundTripper }

func (m masking) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := m.next.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusOK {
		return resp, err
	}
	body, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	var reply any
	if err == nil && json.Unmarshal(body, &reply) == nil {
		parseMask(req.URL.Query().Get("fields")).prune(reply)
		body, err = json.Marshal(reply)
	}
	if err != nil {
		return nil, err
	}
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}

// The cloud refuses a request whose mask names a field that does not exist.
func TestMasksNameRealFields(t *testing.T) {
	var check func(m mask, message protoreflect.MessageDescriptor)
	check = func(m mask, message protoreflect.MessageDescriptor) {
		for name, inner := range m {
			switch field := message.Fields().ByJSONName(name); {
			case field == nil:
				t.Errorf("%s has no field %s", message.Name(), name)
			case field.IsMap():
				check(inner["*"], field.MapValue().Message())
			default:
				check(inner, field.Message())
			}
		}
	}
	check(parseMask(routeListFields), (&computepb.RouteList{}).ProtoReflect().Descriptor())
	check(parseMask(instanceListFields), (&computepb.InstanceAggregatedList{}).ProtoReflect().Descriptor())
}
