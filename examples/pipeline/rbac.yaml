# What an administrator gives the pipeline in namespace `shop`: admin there, and one CRD.
apiVersion: v1
kind: ServiceAccount
metadata: {name: shop-deployer, namespace: shop}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: shop-deployer, namespace: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}
subjects: [{kind: ServiceAccount, name: shop-deployer, namespace: shop}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: shop-deployer}
rules:
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [databases.shop.example.com]
    verbs: [get, create, patch]
  - apiGroups: [shop.example.com]
    resources: [databases]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: shop-deployer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shop-deployer}
subjects: [{kind: ServiceAccount, name: shop-deployer, namespace: shop}]
