apiVersion: v2
name: consul-injector
description: Puts Kubernetes pods into a Consul service mesh, and takes them out again cleanly
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [consul, service-mesh, admission-webhook]
