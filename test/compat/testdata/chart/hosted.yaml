cloud: aws
mode: routes-only
configureRoutes: false
cloudConfigSecret: cloud
image: {repository: registry.example/routegate, tag: v1}
hosted: {enabled: true, kubeconfigSecret: served, kubeconfigKey: value, lease: served}
fullnameOverride: ccm
serviceAccount: {create: false}
rbac: {create: false}
