package cli

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/routegate/routegate/internal/config"
	"github.com/routegate/routegate/internal/leaderinfo"
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/internal/shadow"
	"github.com/routegate/routegate/pkg/providers"
)

// gateOffLimit is how long the emergency exit may last before check warns of it, as the alert does.
const gateOffLimit = time.Hour

// checkGateMode looks for an emergency exit that nobody has come back from.
func (c *checker) checkGateMode() providers.Finding {
	age := time.Since(c.leading.GateSince)
	detail := fmt.Sprintf("the gate's mode has been %s for %s", c.leading.Gate, duration.HumanDuration(age))
	if c.leading.Gate == leaderinfo.GateObserve && age >= gateOffLimit {
		return found(providers.StatusWarning, detail+", so pods can land on nodes that have no route", "Upgrade the chart with gate.mode=enforce, or set --gate=enforce.")
	}
	return found(providers.StatusOK, detail, "")
}

// checkShadow adds nothing unless a shadow leads, and this identity may read its lease.
func (c *checker) checkShadow(ctx context.Context) {
	l, _ := c.findLeader(ctx, config.IdentitySuffix+config.ShadowSuffix, types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: shadow.Lease})
	c.Shadow = l.Shadow
	if c.Shadow == nil {
		return
	}
	seen, would := c.Shadow, c.Shadow.Actions
	detail := fmt.Sprintf("Over the last %s, routegate would have made %d route writes, closed %d gates and deleted %d Nodes. Disagreements: %d.",
		time.Since(seen.Since).Round(time.Second), would[plan.Create]+would[plan.Replace]+would[plan.Delete],
		would[shadow.CloseGate], would[shadow.DeleteNode], seen.Disagreements)
	finding := found(providers.StatusOK, detail, "")
	if seen.Disagreements > 0 {
		finding = found(providers.StatusWarning, detail+" The latest: "+seen.LastDisagreement,
			`Read each "Shadow: disagreement" in the shadow's log. After the swap, routegate will make those writes.`)
	}
	c.add("shadow", finding)
	c.add("shadow-early-nodes", found(providers.StatusOK, fmt.Sprintf("%d of %d new nodes were schedulable before their route worked. Total gap: at least %.1f s. Longest gap: at least %.1f s.",
		seen.EarlyNodes, seen.Joins, seen.EarlySeconds, seen.LongestEarlySeconds), ""))
}
