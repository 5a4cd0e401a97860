---
apiVersion: imgpkg.carvel.dev/v1alpha1
images:
- annotations:
    kbld.carvel.dev/id: node.test:5000/stored/web:1
  image: node.test:5000/stored/web@sha256:9a3af5ee08f966cab0d60f2096dfae2547866e20a4f529f4768e1c3ae51d9d9e
kind: ImagesLock
