# A service in the mesh. It is named "server" after its Service or, with ACLs on, after its service account.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: server
---
apiVersion: v1
kind: Service
metadata:
  name: server
spec:
  selector:
    app: server
  ports:
    - port: 80
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
spec:
  replicas: 2
  selector:
    matchLabels:
      app: server
  template:
    metadata:
      labels:
        app: server
      annotations:
        consul.hashicorp.com/connect-inject: "true"
    spec:
      serviceAccountName: server
      containers:
        - name: server
          image: docker.io/library/busybox:1.37
          command:
            - sh
            - -c
            - |
              echo "hello from $HOSTNAME" > /tmp/index.html
              trap exit TERM
              httpd -f -p 8080 -h /tmp & wait
          ports:
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet:
              path: /
              port: http
