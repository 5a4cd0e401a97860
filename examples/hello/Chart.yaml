apiVersion: v2
name: hello
description: Serves one line of text, and passes the restricted Pod Security level
version: 0.1.0
appVersion: "1.0"
