# Chart values for EKS without the VPC network plugin. See docs/guides/eks.md.
cloud: aws
# EKS initialises and deletes Nodes itself, and gives them no pod CIDRs.
mode: routes-only
podCIDRs: routegate
clusterName: prod
clusterCIDR: 10.244.0.0/16
cloudConfig: |
  [Global]
  Region = us-east-1
  KubernetesClusterID = prod
image:
  repository: registry.example/routegate

# The control plane has no Node. This is the cluster's endpoint.
placement: prefer-workers
apiServer: https://0123456789ABCDEF.gr7.us-east-1.eks.amazonaws.com
keepOneRunning: true

serviceAccount:
  name: routegate
  # For IRSA. With Pod Identity, leave the annotation out.
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::123456789012:role/routegate
