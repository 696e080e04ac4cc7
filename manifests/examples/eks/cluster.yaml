# An eksctl config for docs/guides/eks.md. It makes a VPC, the control plane and routegate's role.
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: prod
  region: us-east-1
vpc:
  cidr: 192.168.0.0/16
autoModeConfig:
  enabled: false
# This leaves the VPC network plugin out. CoreDNS is added once there are nodes.
addonsConfig:
  disableDefaultAddons: true
addons:
  - name: kube-proxy
iam:
  withOIDC: true
  serviceAccounts:
    - metadata: {name: routegate, namespace: kube-system}
      roleName: routegate
      roleOnly: true
      attachPolicyARNs: ["arn:aws:iam::123456789012:policy/routegate"]
managedNodeGroups:
  - name: workers
    amiFamily: AmazonLinux2023
    desiredCapacity: 2
    privateNetworking: true
    overrideBootstrapCommand: |
      apiVersion: node.eks.aws/v1alpha1
      kind: NodeConfig
      spec:
        kubelet:
          # The default follows the instance's network interfaces, which these pods do not use.
          config: {maxPods: 110}
          flags: ["--register-with-taints=routegate.io/route-pending=:NoSchedule"]
