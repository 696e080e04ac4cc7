# The least that any manager needs under --use-service-account-credentials: its
# lease, tokens for the controllers' accounts, and a watch for the shared cache.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: vendor, namespace: kube-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, get, update]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [create, get]}
  - {apiGroups: [""], resources: [serviceaccounts/token], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: vendor, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: vendor}
subjects: [{kind: ServiceAccount, name: vendor, namespace: kube-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: vendor}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: vendor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: vendor}
subjects: [{kind: ServiceAccount, name: vendor, namespace: kube-system}]
