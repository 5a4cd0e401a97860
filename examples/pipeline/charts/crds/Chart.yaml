apiVersion: v2
name: crds
description: The CRD of a database operator
version: 1.0.0
