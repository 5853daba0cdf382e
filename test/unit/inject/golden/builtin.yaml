apiVersion: v1
kind: Pod
metadata:
  name: web-1
  labels:
    app: web
    consul.hashicorp.com/connect-inject-status: injected
  annotations:
    consul.hashicorp.com/connect-inject: "true"
    consul.hashicorp.com/connect-service-upstreams: db:5432,prepared_query:near:7000
    consul.hashicorp.com/connect-inject-status: injected
    consul.hashicorp.com/connect-k8s-version: consul-injector
    consul-injector/record: '{"v":1,"cluster":"0c1d2e3f-0000-4000-8000-000000000001","proxy":"builtin","services":[{"name":"web","port":8080}],"namedBy":"account","acls":true,"undo":{"containers":{"consul-lifecycle":1508111001,"consul-proxy":2199612496,"consul-connect-inject-init":3913160950},"volumes":{"consul-connect-inject-data":542737565,"consul-injector-pod":470906990},"supply":260431334,"variables":{"values":{"DB_CONNECT_SERVICE_HOST":"127.0.0.1","DB_CONNECT_SERVICE_PORT":"5432"}},"drain":{"containers":["app"],"seconds":3}}}'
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
          value: '{"clusterId":"0c1d2e3f-0000-4000-8000-000000000001","consulAddresses":["http://consul-server.consul.svc:8500"],"authMethod":"consul-injector-0c1d2e3f","proxy":"builtin","loopback":"127.0.0.1","services":[{"name":"web"}],"timeoutMs":120000,"proxyTimeoutMs":120000}'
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
    - name: consul-proxy
      image: docker.io/hashicorp/consul:1.21
      restartPolicy: Always
      command:
        - sh
        - -c
        - trap "exit 0" TERM; until [ -e "$0" ]; do sleep 0.1; done; rm -f "$1"; shift; exec "$@"
        - /consul/connect-inject/run/joined
        - /consul/connect-inject/state/restart-proxy-0
        - consul
        - connect
        - proxy
      args:
        - -http-addr=http://consul-server.consul.svc:8500
        - -token-file=/consul/connect-inject/state/acl-token-0
        - -service=web
        - -listen=:20000
        - -service-addr=127.0.0.1:8080
        - -upstream=db:5432
        - -upstream=near.query:7000
        - -log-level=info
      readinessProbe:
        exec:
          command:
            - grep
            - -qs
            - :4E20 0*:0000 0A
            - /proc/net/tcp6
            - /proc/net/tcp
        periodSeconds: 10
        timeoutSeconds: 5
      livenessProbe:
        exec:
          command:
            - sh
            - -c
            - test ! -e "$0" || { rm -f "$0"; echo restarting to read a new token; exit 1; }
            - /consul/connect-inject/state/restart-proxy-0
        periodSeconds: 10
        timeoutSeconds: 30
        failureThreshold: 1
      securityContext:
        runAsUser: 5995
        runAsGroup: 5995
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop:
            - ALL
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
          value: '{"clusterId":"0c1d2e3f-0000-4000-8000-000000000001","consulAddresses":["http://consul-server.consul.svc:8500"],"authMethod":"consul-injector-0c1d2e3f","proxy":"builtin","loopback":"127.0.0.1","services":[{"name":"web"}],"timeoutMs":120000,"proxyTimeoutMs":120000}'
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
