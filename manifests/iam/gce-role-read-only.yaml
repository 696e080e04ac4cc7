# All that routegate needs on GCE with --shadow. docs/getting-started/production.md says how to use it.
#
#   gcloud iam roles create routegateShadow --project=PROJECT --file=gce-role-read-only.yaml
title: routegate shadow
description: Reads the pod routes and the VMs of a Kubernetes cluster.
stage: GA
includedPermissions:
  # On the network's project.
  - compute.networks.get
  - compute.routes.list
  # On the nodes' project.
  - compute.instances.get
  - compute.instances.list
