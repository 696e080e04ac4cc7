# docs/monitoring.md has a runbook entry for each. The labels namespace and service
# tell clusters apart where one Prometheus watches several.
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
          runbook: docs/monitoring.md#routegatedown
      - alert: RoutegateNoLeader
        expr: |-
          max by (namespace, service) (up{job="routegate"}) == 1
          unless max by (namespace, service) (leader_election_master_status{job="routegate"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica holds the lease, so new nodes take no pods."
          runbook: docs/monitoring.md#routegatenoleader
      - alert: RoutegateAPIServerFailing
        expr: sum by (namespace, service, host) (rate(rest_client_requests_total{job="routegate",code=~"401|403|5..|<error>"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Requests to the API server at {{ $labels.host }} keep failing, so new nodes may go unseen."
          runbook: docs/monitoring.md#routegateapiserverfailing
      - alert: RoutegateCloudNotConnected
        expr: min by (namespace, service) (routegate_cloud_connected) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A replica has not reached the cloud since it started."
          runbook: docs/monitoring.md#routegatecloudnotconnected
      - alert: RoutegateCloudReadsFailing
        expr: time() - max by (namespace, service, kind) (routegate_last_good_read_timestamp_seconds) > 120
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Reads of the cloud's {{ $labels.kind }} are failing."
          runbook: docs/monitoring.md#routegatecloudreadsfailing
      - alert: RoutegateNodeGatedTooLong
        expr: max by (namespace, service) (routegate_oldest_gated_node_age_seconds) > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A node has been gated for too long."
          runbook: docs/monitoring.md#routegatenodegatedtoolong
      - alert: RoutegateNodesUnrouted
        expr: max by (namespace, service) (routegate_unrouted_nodes) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Nodes that take pods have no working route."
          runbook: docs/monitoring.md#routegatenodesunrouted
      - alert: RoutegateProbeFailing
        expr: max by (namespace, service, cause) (routegate_probe_failing_nodes) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nodes have confirmed routes, but fail the probe with {{ $labels.cause }}."
          runbook: docs/monitoring.md#routegateprobefailing
      - alert: RoutegateRouteQuotaExceeded
        expr: max by (namespace, service) (routegate_gated_nodes{cause="RouteQuotaExceeded"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Nodes are gated because the route quota is used up."
          runbook: docs/monitoring.md#routegateroutequotaexceeded
      - alert: RoutegateRouteTableFilling
        expr: |-
          max by (namespace, service, table) (routegate_routes{table=~"rtb-.*"}) > 400
          or sum by (namespace, service, table) (routegate_routes{table!~"rtb-.*"}) > 160
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} is close to the route quota."
          runbook: docs/monitoring.md#routegateroutetablefilling
      - alert: RoutegatePermissionDenied
        expr: sum by (namespace, service, operation) (rate(routegate_cloud_calls_total{outcome="denied"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The cloud keeps denying {{ $labels.operation }}."
          runbook: docs/monitoring.md#routegatepermissiondenied
      - alert: RoutegateCloudThrottled
        expr: |-
          sum by (namespace, service) (rate(routegate_cloud_calls_total{outcome="throttled"}[5m]))
          / sum by (namespace, service) (rate(routegate_cloud_calls_total[5m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The cloud throttles a large share of all calls."
          runbook: docs/monitoring.md#routegatecloudthrottled
      - alert: RoutegateRepeatedRepairs
        expr: sum by (namespace, service) (increase(routegate_repairs_total[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Something keeps undoing the cluster's routes."
          runbook: docs/monitoring.md#routegaterepeatedrepairs
      - alert: RoutegateBrakeEngaged
        expr: max by (namespace, service, controller) (routegate_brake_engaged) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "So many nodes are hit at once that the {{ $labels.controller }} controller is holding back."
          runbook: docs/monitoring.md#routegatebrakeengaged
      - alert: RoutegateDeletionsHeld
        expr: max by (namespace, service, kind) (routegate_deletions_on_hold) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The deletion of a {{ $labels.kind }} is being held back."
          runbook: docs/monitoring.md#routegatedeletionsheld
