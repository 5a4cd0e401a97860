size: small
image: busybox:latest
