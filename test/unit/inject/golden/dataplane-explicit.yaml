apiVersion: v1
kind: Pod
metadata:
  name: web-1
  labels:
    app: web
    consul.hashicorp.com/connect-inject-status: injected
  annotations:
    consul.hashicorp.com/connect-inject: "true"
    consul.hashicorp.com/transparent-proxy: "false"
    consul.hashicorp.com/connect-service-upstreams: db:5432
    consul.hashicorp.com/connect-inject-status: injected
    consul.hashicorp.com/connect-k8s-version: consul-injector
    consul-injector/record: '{"v":1,"cluster":"0c1d2e3f-0000-4000-8000-000000000001","proxy":"dataplane","services":[{"name":"web","port":8080}],"namedBy":"service","undo":{"containers":{"consul-lifecycle":1770780928,"consul-dataplane":396014586,"consul-connect-inject-init":2914518319},"volumes":{"consul-connect-inject-data":542737565,"consul-injector-pod":470906990},"supply":1996237503,"variables":{"values":{"DB_CONNECT_SERVICE_HOST":"127.0.0.1","DB_CONNECT_SERVICE_PORT":"5432"}},"drain":{"containers":["app"],"seconds":3}}}'
spec:
  serviceAccountName: web
  containers:
    - name: app
      image: web:1
      ports:
        - name: http
          containerPort: 8080
      env:
        - name: DB_CONNECT_SERVICE_HOST
          value: 127.0.0.1
        - name: DB_CONNECT_SERVICE_PORT
          value: "5432"
      lifecycle:
        preStop:
          sleep:
            seconds: 3
  terminationGracePeriodSeconds: 33
  readinessGates:
    - conditionType: consul-injector/registered
  initContainers:
    - name: consul-lifecycle
      image: consul-injector:test
      restartPolicy: Always
      command:
        - consul-injector-pod
        - idle
        - "1"
      env:
        - name: CONSUL_INJECTOR_PRESTOP_HOOK
          value: consul-injector-pod pre-stop
        - name: CONSUL_INJECTOR_PRESTOP_TIMEOUT
          value: 10s
        - name: CONSUL_INJECTOR_PRESTOP_ATTEMPT_TIMEOUT
          value: 2s
        - name: CONSUL_INJECTOR_PRESTOP_RETRIES
          value: "5"
        - name: CONSUL_INJECTOR_GRACE_PERIOD
          value: 33s
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: POD_UID
          valueFrom:
            fieldRef:
              fieldPath: metadata.uid
        - name: POD_IPS
          valueFrom:
            fieldRef:
              fieldPath: status.podIPs
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        - name: CONSUL_INJECTOR_INIT
          value: '{"clusterId":"0c1d2e3f-0000-4000-8000-000000000001","consulAddresses":["http://consul-server.consul.svc:8500"],"proxy":"dataplane","loopback":"127.0.0.1","services":[{"name":"web","shutdownUrl":"http://127.0.0.1:20600/graceful_shutdown","envoy":{"adminUrl":"http://127.0.0.1:19000/","waitsAtShutdown":true}}],"timeoutMs":120000,"proxyTimeoutMs":120000,"consulRelay":{"port":20750,"grpcPort":8502}}'
      lifecycle:
        preStop:
          exec:
            command:
              - consul-injector-pod
              - pre-stop
      resources:
        requests:
          cpu: 10m
          memory: 24Mi
        limits:
          memory: 150Mi
      securityContext:
        runAsUser: 5996
        runAsGroup: 5996
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop:
            - ALL
        seccompProfile:
          type: RuntimeDefault
      volumeMounts:
        - name: consul-connect-inject-data
          mountPath: /consul/connect-inject
        - name: consul-injector-pod
          mountPath: /consul/pod
          readOnly: true
    - name: consul-dataplane
      image: docker.io/hashicorp/consul-dataplane:2.0.1
      restartPolicy: Always
      args:
        - -config-file=/consul/connect-inject/state/dataplane-0.json
        - -grpc-port=20750
        - -ca-certs=/consul/connect-inject/state/relay.pem
        - -tls-server-name=consul-relay
        - -server-watch-disabled=true
        - -envoy-admin-bind-port=19000
        - -envoy-ready-bind-port=21000
        - -graceful-port=20600
        - -graceful-shutdown-path=/graceful_shutdown
        - -shutdown-drain-listeners=true
        - -shutdown-grace-period-seconds=33
        - -envoy-drain-time-seconds=3600
        - -envoy-concurrency=2
        - -log-level=info
        - --
        - --config-path
        - /consul/connect-inject/state/envoy-0.json
      env:
        - name: TMPDIR
          value: /consul/connect-inject
        - name: DP_ENVOY_READY_BIND_ADDRESS
          valueFrom:
            fieldRef:
              fieldPath: status.podIP
        - name: HOST_IP
          valueFrom:
            fieldRef:
              fieldPath: status.hostIP
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
      readinessProbe:
        httpGet:
          path: /ready
          port: 21000
        periodSeconds: 5
        timeoutSeconds: 5
      livenessProbe:
        tcpSocket:
          port: 21000
        initialDelaySeconds: 240
        periodSeconds: 2
        timeoutSeconds: 30
        failureThreshold: 2
        terminationGracePeriodSeconds: 1
      securityContext:
        runAsUser: 5995
        runAsGroup: 5995
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop:
            - ALL
          add:
            - NET_BIND_SERVICE
        seccompProfile:
          type: RuntimeDefault
      resources:
        requests:
          cpu: 50m
          memory: 64Mi
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - name: consul-connect-inject-data
          mountPath: /consul/connect-inject
    - name: consul-connect-inject-init
      image: consul-injector:test
      command:
        - consul-injector-pod
        - init
      env:
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: POD_UID
          valueFrom:
            fieldRef:
              fieldPath: metadata.uid
        - name: POD_IPS
          valueFrom:
            fieldRef:
              fieldPath: status.podIPs
        - name: NODE_NAME
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
        - name: CONSUL_INJECTOR_INIT
          value: '{"clusterId":"0c1d2e3f-0000-4000-8000-000000000001","consulAddresses":["http://consul-server.consul.svc:8500"],"proxy":"dataplane","loopback":"127.0.0.1","services":[{"name":"web","shutdownUrl":"http://127.0.0.1:20600/graceful_shutdown","envoy":{"adminUrl":"http://127.0.0.1:19000/","waitsAtShutdown":true}}],"timeoutMs":120000,"proxyTimeoutMs":120000,"consulRelay":{"port":20750,"grpcPort":8502}}'
      resources:
        requests:
          cpu: 50m
          memory: 64Mi
        limits:
          memory: 150Mi
      securityContext:
        runAsUser: 5996
        runAsGroup: 5996
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop:
            - ALL
        seccompProfile:
          type: RuntimeDefault
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - name: consul-connect-inject-data
          mountPath: /consul/connect-inject
  volumes:
    - name: consul-connect-inject-data
      emptyDir:
        medium: Memory
    - name: consul-injector-pod
      projected:
        sources:
          - serviceAccountToken:
              path: token
              expirationSeconds: 3600
          - downwardAPI:
              items:
                - path: token-lost
                  fieldRef:
                    fieldPath: metadata.annotations['consul-injector/token-lost']
