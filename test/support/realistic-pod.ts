/** A Deployment's pod as the API server hands it to a webhook: defaults filled in, about 6 KB. */
export function realisticPod({ variables = 16, containers = 1 } = {}): any {
  const probe = (path: string) => ({
    httpGet: { path, port: 'http', scheme: 'HTTP' },
    timeoutSeconds: 1,
    periodSeconds: 10,
    successThreshold: 1,
    failureThreshold: 3,
  });
  const labels = {
    app: 'checkout',
    'app.kubernetes.io/name': 'checkout',
    'app.kubernetes.io/instance': 'checkout-prod',
    'app.kubernetes.io/version': '4.12.0',
    'pod-template-hash': '7d9c6b5f48',
  };
  const env = Array.from({ length: variables }, (_, n) => ({
    name: `CHECKOUT_SETTING_${n}`,
    value: `a value of the usual length ${n}`,
  }));
  const container = (n: number) => ({
    name: n === 0 ? 'checkout' : `worker-${n}`,
    image: 'example.com/shop/checkout:4.12.0',
    ports: [{ name: 'http', containerPort: 8080 + n, protocol: 'TCP' }],
    env,
    resources: { limits: { memory: '512Mi' }, requests: { cpu: '250m', memory: '256Mi' } },
    volumeMounts: [
      { name: 'config', readOnly: true, mountPath: '/etc/checkout' },
      { name: 'kube-api-access-x7k2p', readOnly: true, mountPath: '/var/run/secrets/kubernetes.io/serviceaccount' },
    ],
    livenessProbe: probe('/healthz'),
    readinessProbe: probe('/ready'),
    terminationMessagePath: '/dev/termination-log',
    terminationMessagePolicy: 'File',
    imagePullPolicy: 'IfNotPresent',
    securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
  });
  const managed = (keys: string[]) => Object.fromEntries([['.', {}], ...keys.map((key) => [`f:${key}`, {}])]);
  const managedContainer = (n: number) => [
    `k:{"name":"${container(n).name}"}`,
    {
      ...managed(Object.keys(container(n))),
      'f:env': Object.fromEntries(env.map(({ name }) => [`k:{"name":"${name}"}`, managed(['name', 'value'])])),
    },
  ];
  const each = <T>(make: (n: number) => T) => Array.from({ length: containers }, (_, n) => make(n));
  const toleration = (key: string) => ({ key, operator: 'Exists', effect: 'NoExecute', tolerationSeconds: 300 });
  return {
    kind: 'Pod',
    apiVersion: 'v1',
    metadata: {
      generateName: 'checkout-7d9c6b5f48-',
      namespace: 'shop',
      labels,
      annotations: {
        'consul.hashicorp.com/connect-inject': 'true',
        'consul.hashicorp.com/connect-service-upstreams': 'cart:9001,payments:9002',
        'checksum/config': '9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08',
      },
      ownerReferences: [
        {
          apiVersion: 'apps/v1',
          kind: 'ReplicaSet',
          name: 'checkout-7d9c6b5f48',
          uid: '5b0c1f0e-3a52-4c0b-9d55-0a8f6f1f7e21',
          controller: true,
          blockOwnerDeletion: true,
        },
      ],
      managedFields: [
        {
          manager: 'kube-controller-manager',
          operation: 'Update',
          apiVersion: 'v1',
          time: '2026-01-01T00:00:00Z',
          fieldsType: 'FieldsV1',
          fieldsV1: {
            'f:metadata': { 'f:labels': managed(Object.keys(labels)) },
            'f:spec': { 'f:containers': Object.fromEntries(each(managedContainer)) },
          },
        },
      ],
    },
    spec: {
      volumes: [
        { name: 'config', configMap: { name: 'checkout', defaultMode: 420 } },
        {
          name: 'kube-api-access-x7k2p',
          projected: {
            sources: [
              { serviceAccountToken: { expirationSeconds: 3607, path: 'token' } },
              { configMap: { name: 'kube-root-ca.crt', items: [{ key: 'ca.crt', path: 'ca.crt' }] } },
              {
                downwardAPI: {
                  items: [{ path: 'namespace', fieldRef: { apiVersion: 'v1', fieldPath: 'metadata.namespace' } }],
                },
              },
            ],
            defaultMode: 420,
          },
        },
      ],
      containers: each(container),
      restartPolicy: 'Always',
      terminationGracePeriodSeconds: 30,
      dnsPolicy: 'ClusterFirst',
      serviceAccountName: 'checkout',
      serviceAccount: 'checkout',
      securityContext: { runAsNonRoot: true, runAsUser: 1000, seccompProfile: { type: 'RuntimeDefault' } },
      schedulerName: 'default-scheduler',
      tolerations: [toleration('node.kubernetes.io/not-ready'), toleration('node.kubernetes.io/unreachable')],
      priority: 0,
      enableServiceLinks: true,
      preemptionPolicy: 'PreemptLowerPriority',
    },
    status: {},
  };
}
