---
apiVersion: kbld.k14s.io/v1alpha1
kind: Config
overrides:
- image: node.test:5000/stored/web:1
  newImage: node.test:5000/stored/web@sha256:9a3af5ee08f966cab0d60f2096dfae2547866e20a4f529f4768e1c3ae51d9d9e
  preresolved: true
