apiVersion: v2
name: routegate
description: A cloud-controller-manager for AWS and GCE that keeps pods off a node until its route is confirmed.
type: application
version: 0.2.0
appVersion: v0.2.0
keywords: [cloud-controller-manager, routes, aws, gce]
