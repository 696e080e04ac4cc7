// Package plan decides what to write to the cloud, and whether a node may take pods.
//
// It is pure: it makes no call, reads no clock and changes nothing that it is
// given. The route controller and the operator's commands both fill in an
// [Input], and decide through [Input.ForNode] and [Input.Leftovers].
//
// ForNode (verdict.go) asks what the reads show of the VM (assess.go) and of each
// route table (routes.go), updates the node's History (history.go), and gives a
// verdict. When a route may be removed stands in proof.go, and every rule about
// stale reads in stale.go.
package plan
