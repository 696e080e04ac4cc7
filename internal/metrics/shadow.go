package metrics

// The metrics of --shadow.
var (
	ShadowActions = counter("shadow_actions_total",
		"With --shadow: writes that would have been made, each counted once, by action (create, replace, delete, forward, close_gate, delete_node).", "action")
	ShadowDisagreements = counter("shadow_disagreements_total",
		"With --shadow: those writes that were still needed after --shadow-wait, by action.", "action")
	ShadowEarlyNodes = counter("shadow_early_nodes_total",
		"With --shadow: new nodes that could take pods before their route worked.")
	ShadowEarlySeconds = counter("shadow_early_seconds_total",
		"With --shadow: the total time for which new nodes could take pods before their route worked. The true figure may be higher.")
)
