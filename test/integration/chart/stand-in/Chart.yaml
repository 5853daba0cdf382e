apiVersion: v2
name: consul
description: Stands in for consul-k8s's chart, whose CRDs are templates under its switches
version: 0.0.1
