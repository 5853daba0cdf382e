kind: Pod
apiVersion: v1
metadata:
  generateName: checkout-7d9c6b5f48-
  namespace: shop
  labels:
    app: checkout
    app.kubernetes.io/name: checkout
    app.kubernetes.io/instance: checkout-prod
    app.kubernetes.io/version: 4.12.0
    pod-template-hash: 7d9c6b5f48
    consul.hashicorp.com/connect-inject-status: injected
  annotations:
    consul.hashicorp.com/connect-inject: "true"
    consul.hashicorp.com/connect-service-upstreams: cart:9001,payments:9002
    checksum/config: 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08
    consul.hashicorp.com/connect-inject-status: injected
    consul.hashicorp.com/connect-k8s-version: consul-injector
    consul-injector/record: '{"v":1,"cluster":"0c1d2e3f-0000-4000-8000-000000000001","proxy":"dataplane","services":[{"name":"checkout","port":8080}],"namedBy":"account","acls":true,"transparent":true,"routesPorts":true,"undo":{"containers":{"consul-lifecycle":2884088321,"consul-dataplane":1820703661,"consul-connect-inject-init":3719196910},"volumes":{"consul-connect-inject-data":542737565,"consul-injector-pod":470906990},"supply":1996237503,"variables":{"values":{"CART_CONNECT_SERVICE_HOST":"127.0.0.1","CART_CONNECT_SERVICE_PORT":"9001","PAYMENTS_CONNECT_SERVICE_HOST":"127.0.0.1","PAYMENTS_CONNECT_SERVICE_PORT":"9002"}},"probes":[{"container":"checkout","kind":"livenessProbe","port":20700,"was":{"httpGet":{"path":"/healthz","port":"http","scheme":"HTTP"}}},{"container":"checkout","kind":"readinessProbe","port":20700,"was":{"httpGet":{"path":"/ready","port":"http","scheme":"HTTP"}}}],"drain":{"containers":["checkout"],"seconds":3,"graceWas":30}}}'
  ownerReferences:
    - apiVersion: apps/v1
      kind: ReplicaSet
      name: checkout-7d9c6b5f48
      uid: 5b0c1f0e-3a52-4c0b-9d55-0a8f6f1f7e21
      controller: true
      blockOwnerDeletion: true
spec:
  volumes:
    - name: config
      configMap:
        name: checkout
        defaultMode: 420
    - name: kube-api-access-x7k2p
      projected:
        sources:
          - serviceAccountToken:
              expirationSeconds: 3607
              path: token
          - configMap:
              name: kube-root-ca.crt
              items:
                - key: ca.crt
                  path: ca.crt
          - downwardAPI:
              items:
                - path: namespace
                  fieldRef:
                    apiVersion: v1
                    fieldPath: metadata.namespace
        defaultMode: 420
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
  containers:
    - name: checkout
      image: example.com/shop/checkout:4.12.0
      ports:
        - name: http
          containerPort: 8080
          protocol: TCP
      env:
        - name: CART_CONNECT_SERVICE_HOST
          value: 127.0.0.1
        - name: CART_CONNECT_SERVICE_PORT
          value: "9001"
        - name: PAYMENTS_CONNECT_SERVICE_HOST
          value: 127.0.0.1
        - name: PAYMENTS_CONNECT_SERVICE_PORT
          value: "9002"
        - name: CHECKOUT_SETTING_0
          value: a value of the usual length 0
      resources:
        limits:
          memory: 512Mi
        requests:
          cpu: 250m
          memory: 256Mi
      volumeMounts:
        - name: config
          readOnly: true
          mountPath: /etc/checkout
        - name: kube-api-access-x7k2p
          readOnly: true
          mountPath: /var/run/secrets/kubernetes.io/serviceaccount
      livenessProbe:
        httpGet:
          path: /0
          port: 20700
          scheme: HTTP
        timeoutSeconds: 1
        periodSeconds: 10
        successThreshold: 1
        failureThreshold: 3
      readinessProbe:
        httpGet:
          path: /1
          port: 20700
          scheme: HTTP
        timeoutSeconds: 1
        periodSeconds: 10
        successThreshold: 1
        failureThreshold: 3
      terminationMessagePath: /dev/termination-log
      terminationMessagePolicy: File
      imagePullPolicy: IfNotPresent
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop:
            - ALL
      lifecycle:
        preStop:
          sleep:
            seconds: 3
  restartPolicy: Always
  terminationGracePeriodSeconds: 33
  dnsPolicy: ClusterFirst
  serviceAccountName: checkout
  serviceAccount: checkout
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    seccompProfile:
      type: RuntimeDefault
  schedulerName: default-scheduler
  tolerations:
    - key: node.kubernetes.io/not-ready
      operator: Exists
      effect: NoExecute
      tolerationSeconds: 300
    - key: node.kubernetes.io/unreachable
      operator: Exists
      effect: NoExecute
      tolerationSeconds: 300
  priority: 0
  enableServiceLinks: true
  preemptionPolicy: PreemptLowerPriority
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
          value: '{"clusterId":"0c1d2e3f-0000-4000-8000-000000000001","consulAddresses":["https://consul.example:8501"],"authMethod":"consul-injector-0c1d2e3f","proxy":"dataplane","loopback":"127.0.0.1","services":[{"name":"checkout","shutdownUrl":"http://127.0.0.1:20600/graceful_shutdown","envoy":{"adminUrl":"http://127.0.0.1:19000/","waitsAtShutdown":true}}],"timeoutMs":120000,"proxyTimeoutMs":120000,"consulRelay":{"port":20750,"grpcPort":8502}}'
        - name: CONSUL_INJECTOR_DNS_FORWARDER
          value: '{"loopback":"127.0.0.1","domains":["consul"]}'
        - name: CONSUL_INJECTOR_PROBE_RELAY
          value: '{"loopback":"127.0.0.1","probes":[{"kind":"http","port":8080,"timeoutSeconds":1,"path":"/healthz"},{"kind":"http","port":8080,"timeoutSeconds":1,"path":"/ready"}]}'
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
        - -consul-dns-bind-port=8600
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
          value: '{"clusterId":"0c1d2e3f-0000-4000-8000-000000000001","consulAddresses":["https://consul.example:8501"],"authMethod":"consul-injector-0c1d2e3f","proxy":"dataplane","loopback":"127.0.0.1","services":[{"name":"checkout","shutdownUrl":"http://127.0.0.1:20600/graceful_shutdown","envoy":{"adminUrl":"http://127.0.0.1:19000/","waitsAtShutdown":true}}],"timeoutMs":120000,"proxyTimeoutMs":120000,"consulRelay":{"port":20750,"grpcPort":8502},"redirection":{"proxyUid":5995,"lifecycleUid":5996,"lifecycleGid":5996,"dns":"forwarder","excludeInboundPorts":["21000","20700"],"excludeOutboundPorts":[],"excludeOutboundCidrs":[],"excludeUids":[]}}'
      resources:
        requests:
          cpu: 50m
          memory: 64Mi
        limits:
          memory: 150Mi
      securityContext:
        runAsUser: 0
        runAsGroup: 5996
        runAsNonRoot: false
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop:
            - ALL
          add:
            - NET_ADMIN
            - NET_RAW
        seccompProfile:
          type: RuntimeDefault
      terminationMessagePolicy: FallbackToLogsOnError
      volumeMounts:
        - name: consul-connect-inject-data
          mountPath: /consul/connect-inject
status: {}
