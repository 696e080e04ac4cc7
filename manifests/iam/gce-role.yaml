# All that routegate needs on GCE. docs/reference/gce.md says what each permission is for.
#
#   gcloud iam roles create routegate --project=PROJECT --file=gce-role.yaml
title: routegate
description: Manages the pod routes of a Kubernetes cluster and reads its VMs.
stage: GA
includedPermissions:
  # On the network's project.
  - compute.globalOperations.get
  - compute.networks.get
  - compute.networks.updatePolicy
  - compute.routes.create
  - compute.routes.delete
  - compute.routes.get
  - compute.routes.list
  # On the nodes' project.
  - compute.instances.get
  - compute.instances.list
  - compute.instances.use
