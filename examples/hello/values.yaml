message: Hello
replicas: 1
image: busybox:latest
