import { describe, expect, it } from 'vitest';
import { resource } from '../../support/config-entries.ts';
import { outputOf, runOn } from '../../support/manifests.ts';

const EXCLUDE_INBOUND = 'transparent-proxy-exclude-inbound-ports';
const HTTP = { name: 'http', containerPort: 8080 };
const ADMIN = { name: 'admin', containerPort: 9090 };

function workload(name: string, options: any = {}) {
  const { kind = 'Deployment', namespace, account = name, labels = { app: name }, ports = [HTTP], spec } = options;
  const annotations = Object.entries({ 'connect-inject': 'true', ...options.annotations });
  const template = {
    metadata: {
      labels,
      annotations: Object.fromEntries(annotations.map(([key, value]) => [`consul.hashicorp.com/${key}`, value])),
    },
    spec: { serviceAccountName: account, containers: [{ name: 'app', image: 'app', ports }], ...spec },
  };
  return {
    apiVersion: kind === 'Job' ? 'batch/v1' : 'apps/v1',
    kind,
    metadata: { name, namespace },
    spec: { template },
  };
}

function service(name: string, { namespace, targets = ['http'], ...spec }: any = {}) {
  const ports = targets.map((targetPort, index) => ({ port: 80 + index, targetPort }));
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { name, namespace },
    spec: { selector: { app: name }, ports, ...spec },
  };
}

const asInput = (objects: object[]) => objects.map((object) => JSON.stringify(object)).join('\n---\n');

async function explained(objects: object[], args = ['--acls']): Promise<any[]> {
  return JSON.parse(await outputOf(asInput(objects), 'explain', '--output=json', ...args, '-'));
}

const complaintsIn = (explanations: any[]) =>
  explanations.flatMap(({ warnings, problems }) => [...warnings, ...problems].map(({ message }) => message));

const web = [service('web'), workload('web')];
const twoPorts = (annotations = {}) => workload('web', { ports: [HTTP, ADMIN], annotations });
const adminService = service('web-admin', { selector: { app: 'web' }, targets: [9090] });
const tracks = (green = {}) => [
  service('web'),
  service('preview', { selector: { track: 'green' } }),
  workload('web'),
  workload('green', { account: 'web', labels: { app: 'web', track: 'green' }, ...green }),
];

const failover = resource('ServiceResolver', 'web', { failover: { '*': { service: 'spare' } } });
const overSubsets = resource('ServiceSplitter', 'web', { splits: [{ weight: 100, serviceSubset: 'blue' }] });
const mode = (mutualTLSMode: string) => resource('ServiceDefaults', 'web', { mutualTLSMode });
const callableBy = (name: string) =>
  resource('ServiceIntentions', 'to-web', { destination: { name: 'web' }, sources: [{ name, action: 'allow' }] });
const bothPorts = service('web', { targets: [8080, 9090] });
const headless = service('web', { clusterIP: 'None', targets: [8080, 9090] });
const peers = service('web', { clusterIP: 'None', publishNotReadyAddresses: true });
const nodeLocal = service('web', { internalTrafficPolicy: 'Local' });
const excluding = (ports: string) => ({ [EXCLUDE_INBOUND]: ports });
const outsider = workload('old', { labels: { app: 'web' }, annotations: { 'connect-inject': 'false' } });

const sharedWithTrial = (object) => ({
  ...object,
  metadata: { ...object.metadata, annotations: { 'consul-injector/share-with': 'trial' } },
});

/** The set-up, its warning, and the set-up after each remedy that the warning offers. */
const CONFLICTS: Record<string, { given: object[]; warning: RegExp; mended: object[][]; args?: string[] }> = {
  'two workloads share an account, and the second is called only as an upstream': {
    given: [
      ...web,
      service('editor'),
      workload('editor', { account: 'web', annotations: { 'transparent-proxy': 'false' } }),
    ],
    warning: /"web" belongs to Service web, which does not select this pod.*service account of another name$/,
    mended: [[...web, service('editor'), workload('editor')]],
  },
  'the same manifests are in two namespaces': {
    given: [...web, service('web', { namespace: 'trial' }), workload('web', { namespace: 'trial' })],
    warning:
      /belongs to namespace default.*account of another name.*its service account web with \S+share-with=trial.*enableConsulNamespaces$/,
    mended: [
      [...web, service('web', { namespace: 'trial' }), workload('web', { namespace: 'trial', account: 'trial' })],
    ],
  },
  'the same manifests are in two namespaces, without ACLs': {
    args: [],
    given: [...web, service('web', { namespace: 'trial' }), workload('web', { namespace: 'trial' })],
    warning:
      /belongs to namespace default.*another name in \S+connect-service.*its Service web with \S+share-with=trial/,
    mended: [
      [
        ...web,
        service('web', { namespace: 'trial' }),
        workload('web', { namespace: 'trial', annotations: { 'connect-service': 'trial' } }),
      ],
      [sharedWithTrial(service('web')), workload('web'), workload('web', { namespace: 'trial' })],
    ],
  },
  'a pod in another namespace gives the name itself': {
    given: [...web, workload('web', { namespace: 'trial', annotations: { 'connect-service': 'web' } })],
    warning: /refused: .* belongs to namespace default.*service account of another name, and give that in/,
    mended: [
      [...web, workload('web', { namespace: 'trial', account: 'trial', annotations: { 'connect-service': 'trial' } })],
    ],
  },
  "a pod lacks the Service's named port": {
    given: [service('web'), workload('web', { ports: [{ containerPort: 8080 }] })],
    warning: /sends to the port named http, which this pod does not declare.*give its TCP port that name/,
    mended: [web],
  },
  'a Service has two ports, of which one is excluded': {
    given: [bothPorts, twoPorts(excluding('9090'))],
    warning: /to port 9090 behind Service web fail.*take 9090 out of \S+exclude-inbound-ports/,
    mended: [[bothPorts, twoPorts()]],
  },
  'a tcp name with two ports has a failover': {
    given: [bothPorts, twoPorts(), failover],
    warning:
      /any port of Service web reach port 8080, also those meant for 9090.*several targets; remove those targets$/,
    mended: [[bothPorts, twoPorts()]],
  },
  'a tcp name with two ports is permissive': {
    given: [bothPorts, twoPorts(), mode('permissive')],
    warning: /any port of Service web reach port 8080.*set its mutualTLSMode to strict$/,
    mended: [[bothPorts, twoPorts(), mode('strict')]],
  },
  'a Service with two ports also sends to pods outside the mesh': {
    given: [bothPorts, twoPorts(), outsider],
    warning: /any port of Service web reach port 8080.*keep it to the pods of one name$/m,
    mended: [[bothPorts, twoPorts(), service('old'), workload('old', { annotations: { 'connect-inject': 'false' } })]],
  },
  'a second Service targets another port of a name with a failover': {
    given: [service('web'), adminService, twoPorts(), failover],
    warning: /to Service web-admin fail: it targets port 9090.*remove those targets, or list 9090 in \S+inbound-ports/,
    mended: [
      [service('web'), adminService, twoPorts()],
      [service('web'), adminService, twoPorts(excluding('9090')), failover],
    ],
  },
  "a canary's annotation gives another port than the others have": {
    given: [
      ...web,
      workload('canary', { account: 'web', labels: { app: 'web' }, annotations: { 'connect-service-port': '81' } }),
    ],
    warning: /held out of rotation: its port is 81, while Service web and its other pods use 8080; give that in/,
    mended: [
      [
        ...web,
        workload('canary', { account: 'web', labels: { app: 'web' }, annotations: { 'connect-service-port': '8080' } }),
      ],
    ],
  },
  'a Service selects some pods of a name that is split over subsets': {
    given: [...tracks(), overSubsets],
    warning: /to Service preview fail: it selects only some pods of "web".*remove those targets, or list 8080 in/,
    mended: [tracks(), [...tracks({ annotations: excluding('8080') }), overSubsets]],
  },
  'a Service keeps the calls of a name with a failover on their node': {
    given: [nodeLocal, workload('web'), failover],
    warning: /its internalTrafficPolicy is Local.*remove those targets, or list 8080 in/,
    mended: [
      [nodeLocal, workload('web')],
      [nodeLocal, workload('web', { annotations: excluding('8080') }), failover],
    ],
  },
  'replicas find each other, and only a wildcard allows their calls': {
    given: [peers, workload('web'), callableBy('*')],
    warning: /lets replicas find each other.*an intention for "web" has "web" itself as a source/,
    mended: [[peers, workload('web'), callableBy('web')]],
  },
  'a name whose replicas may call each other has a resolver': {
    given: [peers, workload('web'), callableBy('web'), resource('ServiceResolver', 'web', { connectTimeout: '1s' })],
    warning: /an intention lets "web" call itself, but.*has a resolver, router or splitter; remove those$/,
    mended: [[peers, workload('web'), callableBy('web')]],
  },
  'one Service selects pods of two names': {
    given: [...web, workload('cart', { labels: { app: 'web' } })],
    warning: /Service web leads to web, not to cart.*Give cart a Service of its own/,
    mended: [[...web, service('cart'), workload('cart')]],
  },
  'a headless Service has two ports of a permissive name': {
    given: [headless, twoPorts(), mode('permissive')],
    warning: /does not carry port 9090 beside 8080.*set its mutualTLSMode to strict$/,
    mended: [[headless, twoPorts(), mode('strict')]],
  },
  'a redirected pod lists an upstream': {
    given: [workload('caller', { annotations: { 'connect-service-upstreams': 'web:1234' } })],
    warning: /only local port 1234 reaches it.*take it off this list, or else set .*transparent-proxy to "false"/,
    mended: [
      [workload('caller')],
      [workload('caller', { annotations: { 'connect-service-upstreams': 'web:1234', 'transparent-proxy': 'false' } })],
    ],
  },
};

describe.each(Object.entries(CONFLICTS))('where %s', (_, { given, warning, mended, args = ['--acls'] }) => {
  it('explain and inject give one warning', async () => {
    expect(complaintsIn(await explained(given, args))).toEqual([expect.stringMatching(warning)]);
    const { stderr } = await runOn(asInput(given), 'inject', ...args, '-');
    expect(stderr.trimEnd()).toMatch(warning);
  });

  it('each remedy ends the warning, and leaves no pod held', async () => {
    for (const objects of mended) {
      const explanations = await explained(objects, args);
      expect([complaintsIn(explanations), explanations.flatMap(({ held }) => held ?? [])]).toEqual([[], []]);
    }
  });
});

describe('with nothing to mend, there is no warning', () => {
  const sidecar = { name: 'front', image: 'front', restartPolicy: 'Always', ports: [{ ...HTTP, containerPort: 8443 }] };
  const beside = (options) => [...web, workload('other', { account: 'web', labels: { app: 'web' }, ...options })];

  it.each([
    [
      'the metrics port is declared first',
      [service('web'), workload('web', { ports: [ADMIN, HTTP] })],
      { services: [{ port: 8080 }] },
    ],
    [
      "the app's own sidecar has the port",
      [service('web'), workload('web', { ports: [], spec: { initContainers: [sidecar] } })],
      { services: [{ port: 8443 }] },
    ],
    [
      'an ingress controller in a second namespace, with consent, takes its calls on an excluded port',
      ['default', 'trial'].flatMap((namespace) => [
        sharedWithTrial(service('edge', { namespace })),
        workload('edge', { namespace, annotations: { [EXCLUDE_INBOUND]: '8080' } }),
      ]),
      { home: 'default/edge' },
    ],
    ['a canary is behind the same Service', beside({}), { addresses: ['web'] }],
    [
      "all of a Service's ports are excluded",
      [service('web', { targets: [8080, 9090] }), twoPorts({ [EXCLUDE_INBOUND]: '8080,9090' })],
      { addresses: [] },
    ],
    ["a Job has the app's labels", beside({ kind: 'Job', ports: [] }), { held: { code: 'no-port' }, addresses: [] }],
    ["a worker has the app's labels", beside({ ports: [] }), { held: { code: 'missing-port' }, addresses: [] }],
    [
      'a StatefulSet has only a headless Service',
      [service('web', { clusterIP: 'None' }), workload('web', { kind: 'StatefulSet' })],
      { dialedDirectly: true },
    ],
    [
      'two Services lead to the same pods and port',
      [service('alias', { selector: { app: 'web' } }), ...web],
      { home: 'default/web', addresses: ['web', 'alias'] },
    ],
  ])('where %s', async (_, objects, last) => {
    const explanations = await explained(objects);
    expect(complaintsIn(explanations)).toEqual([]);
    expect(explanations.at(-1)).toMatchObject(last);
  });
});

const http = resource('ServiceDefaults', 'web', { protocol: 'http' });

it.each([
  ['the home', web, { web: 'consul' }],
  [
    'the Service of a second workload on the account',
    [...web, service('editor'), workload('editor', { account: 'web' })],
    { editor: 'kubernetes' },
  ],
  ["a Service for some of a name's pods", tracks(), { web: 'consul', preview: 'kubernetes' }],
  [
    'a second Service for another port',
    [service('web'), adminService, twoPorts()],
    { web: 'consul', 'web-admin': 'kubernetes' },
  ],
  ['two ports of a tcp name', [bothPorts, twoPorts()], { web: 'kubernetes' }],
  ['two ports of an HTTP name', [bothPorts, twoPorts(), http], { web: 'consul' }],
  ['two ports of an HTTP name that is split', [bothPorts, twoPorts(), http, overSubsets], { web: 'consul' }],
  [
    'two ports in an HTTP mesh',
    [bothPorts, twoPorts(), resource('ProxyDefaults', 'global', { config: { protocol: 'http' } })],
    { web: 'consul' },
  ],
  [
    'a port that is for other pods',
    [service('web', { targets: ['http', 'admin'] }), workload('web')],
    { web: 'kubernetes' },
  ],
  [
    "another port than the pod's annotation gives",
    [service('web'), twoPorts({ 'connect-service-port': '9090' })],
    { web: 'kubernetes' },
  ],
  ['calls that stay on their node', [nodeLocal, workload('web')], { web: 'kubernetes' }],
  ['session affinity', [service('web', { sessionAffinity: 'ClientIP' }), workload('web')], { web: 'kubernetes' }],
  ['a headless Service with two ports', [headless, twoPorts()], { web: 'caller' }],
  ['a port that a headless Service leaves out', [service('web', { clusterIP: 'None' }), twoPorts()], { web: 'caller' }],
])('explain says who routes %s, and has no warning', async (_, objects, expected) => {
  const explanations = await explained(objects);
  expect(complaintsIn(explanations)).toEqual([]);
  expect(explanations.at(-1).routes).toEqual(
    Object.entries(expected).map(([name, routedBy]) => ({ service: name, routedBy })),
  );
});

it('explain says that its own Service reaches a held pod', async () => {
  const text = await outputOf(
    asInput([...web, service('editor'), workload('editor', { account: 'web' })]),
    'explain',
    '--acls',
    '-',
  );
  expect(text).toMatch(
    /Inbound: +only through Service editor, it is held.*\n +Routes: +Service editor: Kubernetes picks the pod/,
  );
});

it.each([
  ['an older Service for its metrics', service('shop-metrics', { selector: { app: 'web' }, targets: [9090] })],
  ['a headless Service of its name for its peers', service('web', { clusterIP: 'None', targets: [9090] })],
])("%s does not take a name's port", async (_, other) => {
  const [explanation] = await explained([other, service('shop', { selector: { app: 'web' } }), twoPorts()]);
  expect(explanation).toMatchObject({
    home: 'default/shop',
    services: [{ port: 8080 }],
    routes: { 0: { service: 'shop', routedBy: 'consul' } },
  });
});

it.each([
  ['named', 'not-selected', undefined],
  ['never', 'not-selected', 'not-selected'],
  ['always', undefined, undefined],
])('--shared-names %s holds a pod named by its account: %s; one that gives the name: %s', async (value, ...holds) => {
  const objects = [
    ...web,
    service('editor'),
    workload('editor', { account: 'web' }),
    workload('helper', { account: 'web', annotations: { 'connect-service': 'web' } }),
  ];
  const explanations = await explained(objects, ['--acls', `--shared-names=${value}`]);
  expect(explanations.map(({ held }) => held?.code)).toEqual([undefined, ...holds]);
});

describe('among Services of one name in two namespaces', () => {
  const heldAmong = async (ages: Record<string, object>) => {
    const objects = Object.entries(ages).flatMap(([namespace, age]) => [
      { ...service('web'), metadata: { name: 'web', namespace, ...age } },
      workload('web', { namespace }),
    ]);
    return (await explained(objects)).filter(({ held }) => held).map(({ namespace }) => namespace);
  };
  const made = (day: number, resourceVersion = '1') => ({
    creationTimestamp: `2026-01-0${day}T00:00:00Z`,
    resourceVersion,
  });

  it.each([
    ['the first document, if none is applied yet', { a: { creationTimestamp: null }, b: {} }, 'b'],
    ['the older one, as kubectl get prints them', { a: made(2), b: made(1) }, 'a'],
    ['the one stored first within a second', { a: made(1, '20'), b: made(1, '9') }, 'a'],
    ['the one that is applied already', { a: {}, b: made(1) }, 'a'],
  ])('the home is %s', async (_, ages, held) => {
    expect(await heldAmong(ages)).toEqual([held]);
  });
});
