// Package plan decides what to write to the cloud, and whether a node may take pods.
//
// It is pure: it makes no call and reads no clock. The route controller and the
// operator commands both decide through [World.ForNode] and [World.Orphans].
package plan
