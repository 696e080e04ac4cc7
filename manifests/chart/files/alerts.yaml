# docs/monitoring.md has a runbook entry for each. The labels namespace and service
# tell clusters apart where one Prometheus watches several. A summary looks up the
# nodes that it names, so that one more node neither starts an alert nor restarts its wait.
groups:
  - name: routegate
    rules:
      - alert: RoutegateDown
        # The second line remembers a release whose targets have vanished while others are still there.
        expr: |-
          max by (namespace, service) (up{job="routegate"}) == 0
          or (max by (namespace, service) (present_over_time(up{job="routegate"}[1h])) unless max by (namespace, service) (up{job="routegate"}))
          or absent_over_time(up{job="routegate"}[1h])
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica answers, so new nodes take no pods."
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatedown"
      - alert: RoutegateNoLeader
        expr: |-
          max by (namespace, service) (up{job="routegate"}) == 1
          unless max by (namespace, service) (leader_election_master_status{job="routegate"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica holds the lease, so new nodes take no pods."
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatenoleader"
      - alert: RoutegateAPIServerFailing
        expr: sum by (namespace, service, host) (rate(rest_client_requests_total{job="routegate",code=~"401|403|5..|<error>"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Requests to the API server at {{ $labels.host }} keep failing, so new nodes may go unseen."
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegateapiserverfailing"
      - alert: RoutegateCloudNotConnected
        expr: min by (namespace, service) (routegate_cloud_connected) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A replica has not reached the cloud since it started."
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatecloudnotconnected"
      - alert: RoutegateCloudReadsFailing
        expr: time() - max by (namespace, service, kind) (routegate_last_good_read_timestamp_seconds) > 120
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Reads of the cloud's {{ $labels.kind }} are failing."
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatecloudreadsfailing"
      - alert: RoutegateNodeGatedTooLong
        expr: max by (namespace, service) (routegate_oldest_gated_node_age_seconds) > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            A node has been gated for too long.
            {{- range $i, $named := printf "routegate_node_problem{problem='gated',namespace='%s',service='%s'}" $labels.namespace $labels.service | query | sortByLabel "node" }}
            {{- if $i }},{{ else }} Nodes:{{ end }} {{ $named.Labels.node }}{{ end }}
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatenodegatedtoolong"
      - alert: RoutegateGateOff
        # The range bridges a change of leader.
        expr: max by (namespace, service) (max_over_time(routegate_mode{gate="observe"}[5m])) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The gate has been off for an hour, so pods can land on nodes that have no route."
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegategateoff"
      - alert: RoutegateVMStopped
        expr: max by (namespace, service) (routegate_stopped_nodes) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            A VM is stopped, and its StatefulSet pods and volumes cannot move.
            {{- range $i, $named := printf "routegate_node_problem{problem='stopped',namespace='%s',service='%s'}" $labels.namespace $labels.service | query | sortByLabel "node" }}
            {{- if $i }},{{ else }} Nodes:{{ end }} {{ $named.Labels.node }}{{ end }}
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatevmstopped"
      - alert: RoutegatePodsUnreachable
        expr: max by (namespace, service) (routegate_unreachable_nodes) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            Running pods are unreachable, because their node has no working route.
            {{- range $i, $named := printf "routegate_node_problem{problem='unreachable',namespace='%s',service='%s'}" $labels.namespace $labels.service | query | sortByLabel "node" }}
            {{- if $i }},{{ else }} Nodes:{{ end }} {{ $named.Labels.node }}{{ end }}
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatepodsunreachable"
      - alert: RoutegateNodesUnrouted
        expr: max by (namespace, service) (routegate_unrouted_nodes) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: >-
            Nodes that take pods have no working route.
            {{- range $i, $named := printf "routegate_node_problem{problem='unrouted',namespace='%s',service='%s'}" $labels.namespace $labels.service | query | sortByLabel "node" }}
            {{- if $i }},{{ else }} Nodes:{{ end }} {{ $named.Labels.node }}{{ end }}
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatenodesunrouted"
      - alert: RoutegateProbeFailing
        expr: |-
          max by (namespace, service, cause) (routegate_probe_failing_nodes) > 0
          unless on (namespace, service) routegate_probe_widespread_failure == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            Nodes have confirmed routes, but fail the probe with {{ $labels.cause }}.
            {{- range $i, $named := printf "routegate_node_problem{problem='probe',namespace='%s',service='%s'}" $labels.namespace $labels.service | query | sortByLabel "node" }}
            {{- if $i }},{{ else }} Nodes:{{ end }} {{ $named.Labels.node }}{{ end }}
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegateprobefailing"
      - alert: RoutegatePodNetworkProblem
        expr: |-
          max by (namespace, service) (routegate_probe_problem_nodes) > 0
          unless on (namespace, service) routegate_probe_widespread_failure == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: >-
            Pods on some nodes in service are cut off from the other nodes' pods.
            {{- range $i, $named := printf "routegate_node_problem{problem='cut_off',namespace='%s',service='%s'}" $labels.namespace $labels.service | query | sortByLabel "node" }}
            {{- if $i }},{{ else }} Nodes:{{ end }} {{ $named.Labels.node }}{{ end }}
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatepodnetworkproblem"
      - alert: RoutegateProbeFailsWidely
        expr: max by (namespace, service) (routegate_probe_widespread_failure) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Over a tenth of the nodes in service fail the probe, so no further one is tainted."
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegateprobefailswidely"
      - alert: RoutegateRouteQuotaExceeded
        expr: max by (namespace, service) (routegate_gated_nodes{cause="RouteQuotaExceeded"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Nodes are gated because the route quota is used up."
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegateroutequotaexceeded"
      - alert: RoutegateRouteTableFilling
        expr: |-
          max by (namespace, service, table) (routegate_routes{table=~"rtb-.*"}) > 400
          or sum by (namespace, service, table) (routegate_routes{table!~"rtb-.*"}) > 160
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} is close to the route quota."
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegateroutetablefilling"
      - alert: RoutegateClusterCIDRFull
        expr: min by (namespace, service, family) (routegate_pod_cidrs_free) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.family }} pod CIDR is free, so no node can join."
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegateclustercidrfull"
      - alert: RoutegateClusterCIDRFilling
        expr: min by (namespace, service, family) ((routegate_pod_cidrs_free > 0) / routegate_pod_cidrs) < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Less than a tenth of the {{ $labels.family }} pod CIDRs are free."
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegateclustercidrfilling"
      - alert: RoutegatePermissionDenied
        expr: sum by (namespace, service, operation) (rate(routegate_cloud_calls_total{outcome="denied"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The cloud keeps denying {{ $labels.operation }}."
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatepermissiondenied"
      - alert: RoutegateCloudThrottled
        expr: |-
          sum by (namespace, service) (rate(routegate_cloud_calls_total{outcome="throttled"}[5m]))
          / sum by (namespace, service) (rate(routegate_cloud_calls_total[5m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The cloud throttles a large share of all calls."
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatecloudthrottled"
      - alert: RoutegateRepeatedRepairs
        expr: sum by (namespace, service) (increase(routegate_repairs_total[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Something keeps undoing the cluster's routes."
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegaterepeatedrepairs"
      - alert: RoutegateBrakeEngaged
        expr: max by (namespace, service, controller) (routegate_brake_engaged) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "So many nodes are hit at once that the {{ $labels.controller }} controller is holding back."
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatebrakeengaged"
      - alert: RoutegateDeletionsHeld
        expr: max by (namespace, service, kind) (routegate_deletions_on_hold{kind="node"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The deletion of a {{ $labels.kind }} is being held back."
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatedeletionsheld"
      - alert: RoutegateUnprovenRoute
        expr: max by (namespace, service, destination, target) (routegate_unproven_routes) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The route for {{ $labels.destination }} to {{ $labels.target }} serves no Node of this cluster, and may be another cluster's."
          runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegateunprovenroute"
