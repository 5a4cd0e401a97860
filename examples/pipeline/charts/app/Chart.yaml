apiVersion: v2
name: app
description: An app that is ready only if the database accepts its password
version: 1.0.0
