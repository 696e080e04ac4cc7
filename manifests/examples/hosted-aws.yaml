# Chart values: in a hosted control plane, with web identity on AWS.
cloud: aws
loadBalancers: vendor
clusterName: prod
clusterCIDR: 10.244.0.0/16
image:
  repository: registry.example/routegate
priorityClassName: ""
hosted:
  enabled: true
  kubeconfigSecret: served-kubeconfig
cloudConfig: |
  [Global]
  Zone = eu-west-1a
  VPC = vpc-0123456789abcdef0
  SubnetID = subnet-0123456789abcdef0
  KubernetesClusterID = prod
env:
  - {name: AWS_ROLE_ARN, value: "arn:aws:iam::123456789012:role/routegate"}
  - {name: AWS_WEB_IDENTITY_TOKEN_FILE, value: /var/run/secrets/cloud/token}
extraVolumes:
  - name: cloud-token
    projected:
      sources:
        - serviceAccountToken: {path: token, audience: sts.amazonaws.com}
extraVolumeMounts:
  - {name: cloud-token, mountPath: /var/run/secrets/cloud, readOnly: true}
