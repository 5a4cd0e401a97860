image: busybox:latest
database:
  host: ""
  password: ""
