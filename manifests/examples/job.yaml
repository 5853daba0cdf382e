# Calls server.yaml once. The proxy is ready before the call and stops after it, so the Job completes.
# With ACLs on, first add report to the sources in intentions.yaml.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: report
---
apiVersion: batch/v1
kind: Job
metadata:
  name: report
spec:
  template:
    metadata:
      annotations:
        consul.hashicorp.com/connect-inject: "true"
    spec:
      serviceAccountName: report
      restartPolicy: Never
      containers:
        - name: report
          image: docker.io/library/busybox:1.37
          command: [wget, -q, -O, "-", "http://server/"]
