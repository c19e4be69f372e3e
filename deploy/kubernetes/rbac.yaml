# A namespace for sandboxes, and all that Reeve needs to be allowed in it.
#
#   kubectl apply -f deploy/kubernetes/rbac.yaml
#
# Whoever has this role can enter every pod of the namespace, so keep nothing else in it, and give each group that must
# not see another's work a namespace of its own.
apiVersion: v1
kind: Namespace
metadata:
  name: reeve
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: reeve, namespace: reeve }
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, delete]
  # A WebSocket begins with a GET, and newer API servers ask for `create` as well.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, list, delete]
---
# The supervisor's account, never a sandbox's. Add people or groups to the subjects below.
apiVersion: v1
kind: ServiceAccount
metadata: { name: supervisor, namespace: reeve }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: reeve, namespace: reeve }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: reeve }
subjects:
  - { kind: ServiceAccount, name: supervisor, namespace: reeve }
