# Chart values: in a hosted control plane, with workload identity federation on GCE.
cloud: gce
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
  [global]
  project-id = my-project
  network-name = my-network
  local-zone = europe-west1-b
  multizone = true
  token-url = nil
env:
  - {name: GOOGLE_APPLICATION_CREDENTIALS, value: /etc/federation/credentials.json}
extraVolumes:
  # What `gcloud iam workload-identity-pools create-cred-config` writes, given
  # --credential-source-file=/var/run/secrets/cloud/token.
  - name: federation
    secret: {secretName: federation}
  - name: cloud-token
    projected:
      sources:
        - serviceAccountToken:
            path: token
            audience: https://iam.googleapis.com/projects/123456789012/locations/global/workloadIdentityPools/my-pool/providers/my-provider
extraVolumeMounts:
  - {name: federation, mountPath: /etc/federation, readOnly: true}
  - {name: cloud-token, mountPath: /var/run/secrets/cloud, readOnly: true}
