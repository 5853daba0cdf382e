# Calls server.yaml by its Service's name and logs each answer. No Service selects it, so it takes no calls itself.
# With ACLs on, its calls are refused until intentions.yaml allows them.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: client
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: client
spec:
  selector:
    matchLabels:
      app: client
  template:
    metadata:
      labels:
        app: client
      annotations:
        consul.hashicorp.com/connect-inject: "true"
    spec:
      serviceAccountName: client
      containers:
        - name: client
          image: docker.io/library/busybox:1.37
          command:
            - sh
            - -c
            - |
              trap exit TERM
              while true; do wget -q -O - http://server/; sleep 2; done
