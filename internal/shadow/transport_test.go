package shadow

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// RBAC stops a shadow's writes too, but one that is run with a wider identity has only the transport.
func TestOnlyReadsReachTheAPIServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet || r.URL.Path != "/behind/a/proxy/api/v1/nodes/a" {
			t.Errorf("the API server got %s %s", r.Method, r.URL)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"apiVersion":"v1","kind":"Node","metadata":{"name":"a"}}`)
	}))
	defer server.Close()
	s := New(klog.Background(), time.Minute, "gate")
	client := kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL + "/behind/a/proxy", WrapTransport: s.Transport})
	ctx, nodes, named := t.Context(), client.CoreV1().Nodes(), metav1.ObjectMeta{Name: "a"}

	patched, err := nodes.Patch(ctx, "a", types.StrategicMergePatchType, []byte(`{"spec":{"taints":[{"key":"gate","effect":"NoSchedule"}]}}`), metav1.PatchOptions{})
	if err != nil || patched.Name != "a" {
		t.Fatalf("Patch = %v, %v; want the Node", patched, err)
	}
	if err := errors.Join(
		errorOf(nodes.PatchStatus(ctx, "a", []byte(`{"status":{"conditions":[{"type":"NetworkUnavailable","status":"True"}]}}`))),
		errorOf(nodes.Update(ctx, &v1.Node{ObjectMeta: named}, metav1.UpdateOptions{})),
		nodes.Delete(ctx, "a", metav1.DeleteOptions{}),
		nodes.Delete(ctx, "a", metav1.DeleteOptions{}),
		errorOf(client.CoreV1().Events("default").Create(ctx, &v1.Event{ObjectMeta: named}, metav1.CreateOptions{})),
		errorOf(client.AppsV1().DaemonSets("default").Create(ctx, &appsv1.DaemonSet{ObjectMeta: named}, metav1.CreateOptions{})),
	); err != nil {
		t.Error(err)
	}
	if got := s.report.Actions; len(got) != 2 || got[CloseGate] != 1 || got[DeleteNode] != 1 {
		t.Errorf("actions = %v, want one closed gate and one deleted Node", got)
	}
}

func errorOf[T any](_ T, err error) error { return err }
