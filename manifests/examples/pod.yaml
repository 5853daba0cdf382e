# The least that a pod needs to join the mesh. With ACLs on, it also needs a service account of its own.
apiVersion: v1
kind: Pod
metadata:
  name: web
  annotations:
    consul.hashicorp.com/connect-inject: "true"
spec:
  containers:
    - name: web
      image: nginx:1.27
      ports:
        - containerPort: 80
