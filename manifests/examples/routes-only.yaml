# Chart values: routes and the gate, beside a vendor's manager that does the rest.
cloud: aws
mode: routes-only
clusterName: prod
clusterCIDR: 10.244.0.0/16
image:
  repository: registry.example/routegate
