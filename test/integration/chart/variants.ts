import { CONSUL_K8S_DEFAULTS, CONSUL_K8S_SYNC_DEFAULTS } from './consul-k8s-defaults.ts';

const DIGEST = `sha256:${'a'.repeat(64)}`;

/** Values that between them reach every branch of the chart. */
export const VARIANTS = {
  default: {},
  development: { acls: { enabled: true }, devConsul: { enabled: true }, proxy: { kind: 'builtin' } },
  'development with TLS and a volume': {
    acls: { enabled: true, init: { schedule: '@daily' } },
    devConsul: {
      enabled: true,
      tls: { secretName: 'consul-tls' },
      persistence: { enabled: true, storageClass: 'ssd' },
    },
  },
  servers: {
    global: { tls: { enabled: true }, gossipEncryption: { autoGenerate: true }, acls: { manageSystemACLs: true } },
    server: { enabled: true, replicas: 3 },
  },
  'servers with everything set': {
    global: {
      name: 'east',
      datacenter: 'east',
      recursors: ['127.0.0.53'],
      extraLabels: { team: 'mesh' },
      openshift: { enabled: true },
      gossipEncryption: { secretName: 'gossip', secretKey: 'k' },
      tls: {
        enabled: true,
        enableAutoEncrypt: true,
        httpsOnly: false,
        caCert: { secretName: 'ca' },
        caKey: { secretName: 'ca' },
      },
      metrics: { enabled: true, enableAgentMetrics: true, prefixFilter: { allowList: ['consul.rpc'] } },
    },
    server: {
      enabled: true,
      replicas: 3,
      storageClass: 'ssd',
      updatePartition: 2,
      exposeService: { enabled: true, type: 'NodePort', nodePort: { https: 30_501 }, annotations: 'a: b' },
      service: { annotations: { a: 'b' } },
      serviceAccount: { annotations: 'a: {{ template "consul.fullname" . }}' },
      limits: { requestLimits: { mode: 'enforce', writeRate: 100 } },
      extraConfig: '{"node_meta": {"host": "HOST_IP", "pod": "HOSTNAME"}}',
      extraVolumes: [{ type: 'secret', name: 'more', load: true, items: [{ key: 'a', path: 'a.json' }] }],
      extraEnvironmentVars: { GOMAXPROCS: 2 },
      tolerations: '- operator: Exists\n',
      nodeSelector: 'pool: system\n',
      annotations: 'prometheus.io/path: /other',
    },
    ui: { dashboardURLTemplates: { service: 'https://grafana.example.com/{{Service.Name}}' } },
  },
  gateways: {
    global: {
      acls: { manageSystemACLs: true },
      metrics: { enabled: true },
      tls: { enabled: true },
      peering: { enabled: true },
    },
    peering: { namespaces: ['default'] },
    server: { enabled: true },
    meshGateway: {
      enabled: true,
      logLevel: 'debug',
      service: { type: 'NodePort', nodePort: 30443, additionalSpec: 'externalTrafficPolicy: Local' },
      tolerations: '- operator: Exists',
    },
    ingressGateways: {
      enabled: true,
      defaults: { annotations: 'team: mesh', service: { annotations: { internal: 'true' } } },
      gateways: [
        { name: 'edge', replicas: 2, service: { type: 'LoadBalancer', ports: [{ port: 80 }] } },
        { name: 'inner' },
      ],
    },
    terminatingGateways: { enabled: true, defaults: { extraVolumes: [{ type: 'secret', name: 'ca' }] } },
  },
  'no mesh': { connectInject: { enabled: false }, acls: { enabled: true, init: { expectServers: 3 } } },
  'catalog sync alone': {
    connectInject: { enabled: false },
    syncCatalog: { enabled: true, aclSyncToken: { secretName: 'sync-token' } },
    acls: { enabled: true, init: { expectServers: 3 } },
  },
  'own certificate and token': {
    global: { enableConsulNamespaces: true },
    certificates: { mode: 'secret', secretName: 'serving', caBundle: '-----BEGIN CERTIFICATE-----\n' },
    acls: { enabled: true, init: { enabled: false } },
    connectInject: { aclInjectToken: { secretName: 'token' }, disruptionBudget: { minAvailable: '50%' } },
    consul: {
      addresses: ['https://127.0.0.1:1'],
      caCert: { secretName: 'consul-ca-cert', namespace: 'default' },
      clientCert: { secretName: 'client' },
    },
    controller: { createLease: false },
    doctor: { inPod: false },
  },
  "consul-k8s's defaults": {
    connectInject: CONSUL_K8S_DEFAULTS,
    syncCatalog: { ...CONSUL_K8S_SYNC_DEFAULTS, enabled: true },
  },
  'everything set': {
    fullnameOverride: 'a-name-that-is-far-too-long-for-a-job-or-a-cron-job-to-bear',
    image: { registry: 'registry.example.com:5000', tag: 'v1', digest: DIGEST, pullPolicy: 'Always' },
    imagePullSecrets: [{ name: 'pull' }],
    proxy: { image: { registry: 'registry.example.com', digest: DIGEST }, logLevel: 'debug', logJSON: true },
    consul: {
      addresses: ['https://127.0.0.1:1', 'https://127.0.0.2:1'],
      caCert: { secretName: 'consul-ca' },
      tlsServerName: 'server.dc1.consul',
      skipServerWatch: true,
    },
    acls: {
      enabled: true,
      init: { expectServers: 3, schedule: '0 3 * * *', anonymousDns: true, bootstrapToken: { namespace: 'default' } },
    },
    dns: { consulDomains: ['mesh.test'] },
    dualStack: true,
    controller: { paused: true },
    configEntries: { homeNamespaceOnly: true },
    syncCatalog: {
      enabled: true,
      k8sSourceNamespace: 'shop',
      k8sDenyNamespaces: [],
      ingress: { enabled: true },
      consulPrefix: 'east-',
      k8sTag: 'east, $(k8s)',
      k8sPrefix: 'consul-',
      k8sWriteNamespace: 'default',
      consulWriteInterval: '1m',
    },
    callers: { subjects: ['system:apiserver'], caCert: { secretName: 'caller-ca' } },
    networkPolicy: { apiServerCidrs: ['192.0.2.0/28'] },
    handover: { namespaceSelector: { matchLabels: { mesh: 'ours' } } },
    connectInject: {
      default: true,
      k8sAllowNamespaces: ['shop', 'bank'],
      k8sDenyNamespaces: ['bank'],
      namespaceSelector: 'matchLabels:\n  team: shop\n',
      imagePullPolicy: 'Never',
      imagePullSecrets: ['pull'],
      envoyExtraArgs: `--service-zone '$(HOME): "a" # $$b'`,
      sharedNames: 'never',
      overrideAuthMethodName: 'shared',
      consulNode: { meta: { team: 'a=b, c' } },
      metrics: { defaultEnabled: '-' },
      sidecarProxy: {
        concurrency: 0,
        resources: { requests: { cpu: null }, limits: { cpu: 1.5, memory: 268_435_456 } },
        lifecycle: { defaultGracefulStartupPath: '/start', defaultShutdownGracePeriodSeconds: 20 },
        defaultStartupFailureSeconds: 60,
        defaultLivenessFailureSeconds: 30,
      },
      initContainer: { runAfter: ['vault', 'migrate'] },
      // The strings of YAML that consul-k8s takes, and plain YAML.
      nodeSelector: 'pool: system\n',
      tolerations: '- operator: Exists\n',
      annotations: '"example.com/release": "{{ .Release.Name }}"\n',
      serviceAccount: { annotations: { 'example.com/role': 'injector' } },
      affinity: { podAntiAffinity: {} },
      topologySpreadConstraints: [
        { topologyKey: 'zone', maxSkew: 1, whenUnsatisfiable: 'DoNotSchedule', labelSelector: {} },
      ],
      priorityClassName: 'system-cluster-critical',
      extraLabels: { team: 'mesh' },
      extraArgs: ['--log-level=warn'],
      extraEnv: [{ name: 'TZ', value: 'UTC' }],
    },
  },
};

/** These make objects that need other projects' CRDs. */
export const WITH_OPERATORS = {
  certificates: { mode: 'cert-manager' },
  monitoring: { labels: { release: 'metrics' }, serviceMonitor: { enabled: true }, prometheusRule: { enabled: true } },
};

/** The agent's own pods do not meet Pod Security `restricted`. */
export const WITH_NODE_AGENT = {
  nodeAgent: {
    enabled: true,
    logLevel: 'debug',
    nodeSelector: { pool: 'apps' },
    tolerations: [],
    priorityClassName: 'system-node-critical',
    annotations: { 'prometheus.io/scrape': 'true' },
  },
};
