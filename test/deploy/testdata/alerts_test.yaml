# Each case checks that its alert is silent at first, and then fires.
rule_files: [../../../manifests/chart/files/alerts.yaml]
tests:
  - name: both replicas go
    interval: 1m
    input_series:
      - {series: 'up{job="routegate",instance="a"}', values: 0x30}
      - {series: 'up{job="routegate",instance="b"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: RoutegateDown, eval_time: 12m}
      - alertname: RoutegateDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No replica answers, so new nodes take no pods."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatedown"
  - name: one release's targets vanish
    interval: 1m
    input_series:
      - {series: 'up{job="routegate",namespace="red"}', values: 1x9 stale}
      - {series: 'up{job="routegate",namespace="blue"}', values: 1x30}
    alert_rule_test:
      - {alertname: RoutegateDown, eval_time: 12m}
      - alertname: RoutegateDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: red}
            exp_annotations:
              summary: "No replica answers, so new nodes take no pods."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatedown"
  - name: the only target has been gone for long
    interval: 1m
    input_series:
      - {series: 'up{job="routegate"}', values: 1x9 stale}
    alert_rule_test:
      - {alertname: RoutegateDown, eval_time: 12m}
      - alertname: RoutegateDown
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: critical, job: routegate}
            exp_annotations:
              summary: "No replica answers, so new nodes take no pods."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatedown"
  - name: the leader steps down and the standby has not joined the election
    interval: 1m
    input_series:
      - {series: 'leader_election_master_status{job="routegate",instance="a"}', values: 1x9 0x20}
      - {series: 'up{job="routegate",instance="b"}', values: 1x30}
      - {series: 'leader_election_master_status{job="kube-scheduler"}', values: 1x30}
    alert_rule_test:
      - {alertname: RoutegateNoLeader, eval_time: 12m}
      - alertname: RoutegateNoLeader
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No replica holds the lease, so new nodes take no pods."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatenoleader"
  - name: the served cluster's token expires
    interval: 1m
    input_series:
      - {series: 'rest_client_requests_total{job="routegate",host="served",code="401"}', values: 0x9 2+2x30}
      - {series: 'rest_client_requests_total{job="routegate",host="served",code="409"}', values: 0+2x40}
      - {series: 'rest_client_requests_total{job="routegate",host="hosting",code="200"}', values: 0+60x40}
    alert_rule_test:
      - {alertname: RoutegateAPIServerFailing, eval_time: 15m}
      - alertname: RoutegateAPIServerFailing
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, host: served}
            exp_annotations:
              summary: "Requests to the API server at served keep failing, so new nodes may go unseen."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegateapiserverfailing"
  - name: one replica never connects
    interval: 1m
    input_series:
      - {series: 'routegate_cloud_connected{instance="a"}', values: 1x30}
      - {series: 'routegate_cloud_connected{instance="b"}', values: 0x30}
    alert_rule_test:
      - {alertname: RoutegateCloudNotConnected, eval_time: 4m}
      - alertname: RoutegateCloudNotConnected
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A replica has not reached the cloud since it started."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatecloudnotconnected"
  - name: route reads stop while VM reads go on
    interval: 1m
    input_series:
      - {series: 'routegate_last_good_read_timestamp_seconds{kind="routes"}', values: 0+60x10 600x20}
      - {series: 'routegate_last_good_read_timestamp_seconds{kind="vms"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: RoutegateCloudReadsFailing, eval_time: 15m}
      - alertname: RoutegateCloudReadsFailing
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, kind: routes}
            exp_annotations:
              summary: "Reads of the cloud's routes are failing."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatecloudreadsfailing"
  - name: a node keeps waiting
    interval: 1m
    input_series:
      - {series: 'routegate_oldest_gated_node_age_seconds', values: 0+60x30}
    alert_rule_test:
      - {alertname: RoutegateNodeGatedTooLong, eval_time: 6m}
      - alertname: RoutegateNodeGatedTooLong
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A node has been gated for too long."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatenodegatedtoolong"
  - name: a quick repair, then one that fails
    interval: 1m
    input_series:
      - {series: 'routegate_unrouted_nodes', values: 0 1 1 0x6 2x20}
    alert_rule_test:
      - {alertname: RoutegateNodesUnrouted, eval_time: 7m}
      - alertname: RoutegateNodesUnrouted
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Nodes that take pods have no working route."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatenodesunrouted"
  - name: ordinary joins, then a full table
    interval: 1m
    input_series:
      - {series: 'routegate_gated_nodes{cause="RoutePending"}', values: 5x30}
      - {series: 'routegate_gated_nodes{cause="RouteQuotaExceeded"}', values: 0x9 3x20}
    alert_rule_test:
      - {alertname: RoutegateRouteQuotaExceeded, eval_time: 9m}
      - alertname: RoutegateRouteQuotaExceeded
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Nodes are gated because the route quota is used up."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegateroutequotaexceeded"
  - name: AWS counts each family apart, GCE both together
    interval: 1m
    input_series:
      - {series: 'routegate_routes{table="rtb-1",family="ipv4"}', values: 401x30}
      - {series: 'routegate_routes{table="rtb-2",family="ipv4"}', values: 300x30}
      - {series: 'routegate_routes{table="rtb-2",family="ipv6"}', values: 300x30}
      - {series: 'routegate_routes{table="default",family="ipv4"}', values: 90x30}
      - {series: 'routegate_routes{table="default",family="ipv6"}', values: 90x30}
    alert_rule_test:
      - {alertname: RoutegateRouteTableFilling, eval_time: 14m}
      - alertname: RoutegateRouteTableFilling
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, table: rtb-1}
            exp_annotations:
              summary: "rtb-1 is close to the route quota."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegateroutetablefilling"
          - exp_labels: {severity: warning, table: default}
            exp_annotations:
              summary: "default is close to the route quota."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegateroutetablefilling"
  - name: a range that is filling, one that is full, and one with room
    interval: 1m
    input_series:
      - {series: 'routegate_pod_cidrs{namespace="a",family="ipv4"}', values: 256x20}
      - {series: 'routegate_pod_cidrs_free{namespace="a",family="ipv4"}', values: 25x20}
      - {series: 'routegate_pod_cidrs{namespace="a",family="ipv6"}', values: 256x20}
      - {series: 'routegate_pod_cidrs_free{namespace="a",family="ipv6"}', values: 26x20}
      - {series: 'routegate_pod_cidrs{namespace="b",family="ipv4"}', values: 4x20}
      - {series: 'routegate_pod_cidrs_free{namespace="b",family="ipv4"}', values: 0x20}
    alert_rule_test:
      - {alertname: RoutegateClusterCIDRFull, eval_time: 1m}
      - alertname: RoutegateClusterCIDRFull
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: b, family: ipv4}
            exp_annotations:
              summary: "No ipv4 pod CIDR is free, so no node can join."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegateclustercidrfull"
      - alertname: RoutegateClusterCIDRFilling
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a, family: ipv4}
            exp_annotations:
              summary: "Less than a tenth of the ipv4 pod CIDRs are free."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegateclustercidrfilling"
  - name: one denial passes, a run of them does not
    interval: 1m
    input_series:
      - {series: 'routegate_cloud_calls_total{operation="ReplaceRoute",outcome="denied"}', values: 0 1x30}
      - {series: 'routegate_cloud_calls_total{operation="CreateRoute",outcome="denied"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: RoutegatePermissionDenied, eval_time: 10m}
      - alertname: RoutegatePermissionDenied
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, operation: CreateRoute}
            exp_annotations:
              summary: "The cloud keeps denying CreateRoute."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatepermissiondenied"
  - name: a little throttling, then much
    interval: 1m
    input_series:
      - {series: 'routegate_cloud_calls_total{outcome="ok"}', values: 0+10x60}
      - {series: 'routegate_cloud_calls_total{outcome="throttled"}', values: 0+1x20 30+10x40}
    alert_rule_test:
      - {alertname: RoutegateCloudThrottled, eval_time: 20m}
      - alertname: RoutegateCloudThrottled
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The cloud throttles a large share of all calls."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatecloudthrottled"
  - name: one large repair, then a fight
    interval: 1m
    input_series:
      - {series: 'routegate_repairs_total{action="create"}', values: 0 100x40 101+1x40}
    alert_rule_test:
      - {alertname: RoutegateRepeatedRepairs, eval_time: 35m}
      - alertname: RoutegateRepeatedRepairs
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Something keeps undoing the cluster's routes."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegaterepeatedrepairs"
  - name: one controller brakes
    interval: 1m
    input_series:
      - {series: 'routegate_brake_engaged{controller="routes"}', values: 0x30}
      - {series: 'routegate_brake_engaged{controller="lifecycle"}', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: RoutegateBrakeEngaged, eval_time: 11m}
      - alertname: RoutegateBrakeEngaged
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning, controller: lifecycle}
            exp_annotations:
              summary: "So many nodes are hit at once that the lifecycle controller is holding back."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatebrakeengaged"
  - name: a hold outlasts the longest wait
    interval: 1m
    input_series:
      - {series: 'routegate_deletions_on_hold{kind="node"}', values: 2x30}
      - {series: 'routegate_deletions_on_hold{kind="route"}', values: 0x30}
    alert_rule_test:
      - {alertname: RoutegateDeletionsHeld, eval_time: 14m}
      - alertname: RoutegateDeletionsHeld
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, kind: node}
            exp_annotations:
              summary: "The deletion of a node is being held back."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatedeletionsheld"
  - name: one route without proof goes with its VM, and another stays
    interval: 1m
    input_series:
      - {series: 'routegate_unproven_routes{destination="",target=""}', values: 0x30}
      - {series: 'routegate_unproven_routes{destination="10.244.7.0/24",target="i-0a"}', values: 1x5 stale}
      - {series: 'routegate_unproven_routes{destination="10.244.8.0/24",target="i-0b"}', values: 1x30}
    alert_rule_test:
      - {alertname: RoutegateUnprovenRoute, eval_time: 14m}
      - alertname: RoutegateUnprovenRoute
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, destination: 10.244.8.0/24, target: i-0b}
            exp_annotations:
              summary: "The route for 10.244.8.0/24 to i-0b serves no Node of this cluster, and may be another cluster's."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegateunprovenroute"
  - name: a slow image pull, then a firewall
    interval: 1m
    input_series:
      - {series: 'routegate_probe_failing_nodes{cause="ProbeNotRunning"}', values: 1x2 0x17}
      - {series: 'routegate_probe_failing_nodes{cause="ProbeNoCallBack"}', values: 0x2 1x17}
    alert_rule_test:
      - {alertname: RoutegateProbeFailing, eval_time: 7m}
      - alertname: RoutegateProbeFailing
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, cause: ProbeNoCallBack}
            exp_annotations:
              summary: "Nodes have confirmed routes, but fail the probe with ProbeNoCallBack."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegateprobefailing"

  - name: one node is cut off, and later half of them
    interval: 1m
    input_series:
      - {series: 'routegate_probe_failing_nodes{cause="ProbeNoAnswer"}', values: 1x3 10x16}
      - {series: routegate_probe_problem_nodes, values: 1x20}
      - {series: routegate_probe_widespread_failure, values: 0x3 1x16}
    alert_rule_test:
      - {alertname: RoutegateProbeFailsWidely, eval_time: 2m}
      - alertname: RoutegatePodNetworkProblem
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Pods on some nodes in service are cut off from the other nodes' pods."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegatepodnetworkproblem"
      - {alertname: RoutegatePodNetworkProblem, eval_time: 15m}
      - {alertname: RoutegateProbeFailing, eval_time: 15m}
      - alertname: RoutegateProbeFailsWidely
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Over a tenth of the nodes in service fail the probe, so no further one is tainted."
              runbook_url: "https://github.com/routegate/routegate/blob/main/docs/monitoring.md#routegateprobefailswidely"
