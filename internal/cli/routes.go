package cli

import (
	"github.com/routegate/routegate/internal/plan"
	"github.com/routegate/routegate/pkg/providers"
)

// outsideCluster is why most of a network's routes are left alone.
const outsideCluster = "outside --cluster-cidr"

// routeJSON is a route in every command's JSON.
type routeJSON struct {
	Table       string `json:"table"`
	Destination string `json:"destination"`
	Target      string `json:"target"`
	Name        string `json:"name,omitempty"`
	Reason      string `json:"reason"`
}

func routeOf(route providers.Route, reason string) routeJSON {
	return routeJSON{string(route.Table), route.Destination.String(), plan.NextHop(route), route.Name, reason}
}

// whyNotOurs says why a route is never touched, or nothing if it is the cluster's to manage.
func (v *view) whyNotOurs(route providers.Route) string {
	if !v.Policy.Covers(route.Destination) {
		return outsideCluster
	}
	for _, node := range v.Fleet.Claimants(route.Destination) {
		if node.Exempt != "" {
			return "it is the pod CIDR of the exempt Node " + node.Name
		}
	}
	if !v.MayOwn(route) {
		return "not the cluster's route"
	}
	return ""
}

// heldRoute says why the manager keeps a route, and how to remove it.
func heldRoute(held plan.HeldRoute) routeJSON {
	return routeOf(held.Route, "it serves no Node of this cluster, but "+string(held.Hold)+"; if no other cluster uses it, run: "+plan.RemovalCommand(held.Route.Destination))
}

// printLeftAlone only counts the routes that have nothing to do with pods.
func printLeftAlone(p *printer, routes []routeJSON) {
	var rows [][]string
	for _, route := range routes {
		if route.Reason != outsideCluster {
			rows = append(rows, []string{route.Destination, route.Table, route.Target, route.Reason})
		}
	}
	p.table("Routes left alone", "CIDR|TABLE|TARGET|REASON", rows)
	if hidden := len(routes) - len(rows); hidden > 0 {
		p.linef("Routes %s, which are never touched: %d. -o json lists them.", outsideCluster, hidden)
	}
}
