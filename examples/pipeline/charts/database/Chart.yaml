apiVersion: v2
name: database
description: A stand-in for a database, with a generated password
version: 1.0.0
