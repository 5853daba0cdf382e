import { generateKeyPairSync, sign } from 'node:crypto';
import { beforeAll, describe, expect } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { cluster, fileNamespace, test } from '../harness/fixtures.ts';
import { openConsul } from '../harness/mesh-consul.ts';
import { PATIENCE } from '../harness/test-namespace.ts';
import { account, pod, service } from '../harness/workloads.ts';
import { APP_PORTS, answersTo, type Call, SEVERAL_PORTS_APP, servicePorts, untilAnswers } from '../ports/app.ts';

const { main, admin, http2, greeter, undeclared, loopback } = APP_PORTS;
const ENVOY_ADMIN = 19000;
const DATAPLANE_LIFECYCLE = 20600;
const PORT_ROUTER = 20770;
const EXPOSED = { main: 21500, admin: 21501 };

const namespace = await fileNamespace({ 'consul.hashicorp.com/transparent-proxy': 'true' });
const consul = await openConsul(cluster);
const [client, denied, queue, web] = ['client', 'denied', 'queue', 'web'].map(namespace.unique);
const replicas = [`${queue}-0`, `${queue}-1`];
/** A pod's own name resolves to its own address, so Services are dialled with their namespace. */
const [queueHost, webHost] = [queue, web].map((name) => `${name}.${namespace.name}`);
const pods: Record<string, any> = {};

const expectFrom = (from: string, ...expected: [Call, unknown][]) => untilAnswers(namespace, pods[from], expected);
const at = (name: string, port: number) => `${pods[name].status.podIP}:${port}`;
const ofQueue = (port: number, rest = '') => expect.stringMatching(`^${queue}-[01]:${port}${rest}$`);
const write = (Kind: string, Name: string, fields: object) => consul.ok('PUT', '/v1/config', { Kind, Name, ...fields });
const webDefaults = (fields: object = {}) => write('service-defaults', web, { Protocol: 'http', ...fields });
const allow = (name: string, ...sources: string[]) =>
  write('service-intentions', name, { Sources: sources.map((Name) => ({ Name, Action: 'allow' })) });

async function publicListenerOf(name: string) {
  const url = `127.0.0.1:${ENVOY_ADMIN}/config_dump?resource=dynamic_listeners`;
  const { configs } = JSON.parse(await namespace.exec(pods[name], 'wget', '-qO-', url));
  return configs.find((each) => each.name.startsWith('public_listener') && each.active_state).active_state.listener;
}

function replica(name: string) {
  const { metadata, ...rest } = pod(queue, { ...SEVERAL_PORTS_APP, spec: { hostname: name, subdomain: 'peers' } });
  return { ...rest, metadata: { ...metadata, name } };
}

const webService = (targets: Record<number, number>) => service(web, { ports: servicePorts(targets) });
const WEB_PORTS = { 80: main, 90: admin, 94: loopback };

beforeAll(async () => {
  await Promise.all([webDefaults(), allow(queue, client), allow(web, client)]);
  await namespace.apply(
    ...[client, denied, queue, web].map(account),
    service(queue, { ports: servicePorts({ 80: main, 90: admin, 91: http2, 92: greeter, 94: loopback }) }),
    { ...service(queue, { clusterIP: 'None', ports: servicePorts({ [main]: main }) }), metadata: { name: 'peers' } },
    webService(WEB_PORTS),
    { ...service(web, { clusterIP: 'None', ports: servicePorts({ [admin]: admin }) }), metadata: { name: 'webs' } },
    ...replicas.map(replica),
    pod(web, SEVERAL_PORTS_APP),
    pod(client),
    pod(denied),
    pod('plain', { annotations: { 'consul.hashicorp.com/connect-inject': 'false' }, spec: { serviceAccountName: '' } }),
  );
  for (const name of [client, denied, 'plain', web, ...replicas]) pods[name] = await namespace.untilReady(name);
});

describe('each port reaches its own target', () => {
  test('behind the Service of a tcp name', () =>
    expectFrom(
      client,
      [`http://${queueHost}`, ofQueue(main)],
      [`http://${queueHost}:90`, ofQueue(admin)],
      [`h2://${queueHost}:91`, ofQueue(http2, ' grpc-status=0')],
      [`tcp://${queueHost}:92`, ofQueue(greeter)],
      [`http://${queue}.virtual.consul:90`, ofQueue(main)],
    ));

  test('at a headless pod, also one that no Service lists', () =>
    expectFrom(
      client,
      ...replicas.flatMap((name) =>
        [main, admin, undeclared].map((port): [Call, string] => [`http://${name}.peers:${port}`, `${name}:${port}`]),
      ),
    ));

  test('of an HTTP name, by the authority', async () => {
    const { spec } = await cluster.ok('GET', `/api/v1/namespaces/${namespace.name}/services/${web}`);
    await expectFrom(
      client,
      [`http://${web}`, `${web}:${main}`],
      ...[web, `${webHost}.svc.cluster.local`, spec.clusterIP].map((host): [Call, string] => [
        `http://${host}:90`,
        `${web}:${admin}`,
      ]),
      [`ws://${web}:90`, `${web}:${admin}`],
      [`http://webs:${admin}`, `${web}:${admin}`],
      [`http://${at(web, admin)}`, `${web}:${admin}`],
      [[`http://${web}:90`, { host: 'shop.example:90' }], `${web}:${main}`],
    );
    const [headers] = await answersTo(namespace, pods[client], [`http://${web}:90/headers`]);
    expect(JSON.parse(String(headers))).toEqual({
      host: `${web}:90`,
      'x-forwarded-proto': 'http',
      'x-request-id': expect.any(String),
      'x-forwarded-client-cert': expect.stringMatching(`;URI=spiffe://[^;,]+/svc/${client}$`),
    });
  });
});

test('no port that listens only on loopback is reached, but for the main one', () =>
  expectFrom(
    client,
    [`http://${at(replicas[0], main)}`, `${replicas[0]}:${main}`],
    [`http://${queueHost}:94`, 'failed'],
    ...[loopback, ENVOY_ADMIN, DATAPLANE_LIFECYCLE].map((port): [Call, string] => [
      `http://${at(replicas[0], port)}/ready`,
      'failed',
    ]),
    [`http://${web}:94`, 503],
    ...[undeclared, ENVOY_ADMIN].flatMap((port): [Call, number][] => [
      [`http://${web}:${port}/ready`, 502],
      [`http://${at(web, port)}/ready`, 502],
    ]),
    [[`http://${web}`, { host: `127.0.0.1:${ENVOY_ADMIN}` }], `${web}:${main}`],
    [[`http://${web}`, { 'x-envoy-original-dst-host': `127.0.0.1:${loopback}` }], `${web}:${main}`],
  ));

test.for(['denied', 'plain'])('a %s caller is refused on every port', async (kind) => {
  const calls = [
    ...[80, 90].flatMap((port) => [`http://${queueHost}:${port}`, `http://${webHost}:${port}`]),
    `h2://${queueHost}:91`,
    `tcp://${queueHost}:92`,
    ...[main, admin, undeclared, PORT_ROUTER].flatMap((port) =>
      [replicas[0], web].map((name) => `http://${at(name, port)}`),
    ),
  ];
  const answers = await answersTo(namespace, pods[kind === 'plain' ? kind : denied], calls);
  expect(answers).toEqual(calls.map(() => 'failed'));
});

test("Consul puts mTLS and intentions on each chain of a tcp name's listener", async () => {
  const listener = await publicListenerOf(replicas[0]);
  expect(listener.default_filter_chain).toBeUndefined();
  expect(listener.filter_chains.length).toBeGreaterThan(1);
  for (const { filters, transport_socket } of listener.filter_chains) {
    expect(transport_socket.typed_config.require_client_certificate).toBe(true);
    expect(filters[0].name).toBe('envoy.filters.network.rbac');
  }
});

describe('calls within a name', () => {
  const [first, second] = replicas;
  const ownCalls = (): [Call, unknown][] => [
    [`http://${queueHost}`, ofQueue(main)],
    [`http://${queueHost}:90`, ofQueue(admin)],
    [`http://${at(second, main)}`, `${second}:${main}`],
    [`http://${at(second, undeclared)}`, `${second}:${undeclared}`],
  ];
  const unchanged = (): [Call, unknown][] => [
    [`http://${at(first, admin)}`, `${first}:${admin}`],
    [`http://${at('plain', main)}`, 'plain'],
  ];

  test('are refused with no intention', () =>
    expectFrom(first, ...ownCalls().map(([call]): [Call, string] => [call, 'failed']), ...unchanged()));

  test("reach the pod's own Service and its peer, while its own address and other hosts answer as before", async () => {
    const load = await namespace.startLoad(pods[first], `http://${at('plain', main)}/`);
    await Promise.all([allow(queue, client, queue), allow(web, client, web)]);
    await expectFrom(first, ...ownCalls(), ...unchanged());
    await load.stop();
    expect(load.failures).toEqual([]);
    await expectFrom(web, [`http://${webHost}`, `${web}:${main}`], [`http://${webHost}:90`, `${web}:${admin}`]);
  });

  test('go on when the name is allowed to call another', async () => {
    await allow(web, client, web, queue);
    await expectFrom(first, [`http://${webHost}:90`, `${web}:${admin}`], ...ownCalls());
  });

  test("follow the name's resolver", async () => {
    await write('service-resolver', web, { RequestTimeout: '2s' });
    await expectFrom(web, [`http://${webHost}:90`, `${web}:${admin}`], [`http://${webHost}/wait/5000`, 504]);
    await consul.ok('DELETE', `/v1/config/service-resolver/${web}`);
  });

  test('reach a replica that has a new address', async () => {
    await namespace.deletePod(pods[second]);
    await namespace.apply(replica(second));
    pods[second] = await namespace.untilReady(second);
    await expectFrom(first, ...ownCalls());
  });
});

describe('on each port of an HTTP name', () => {
  const onEachPort = (path: string, answer?: number, headers = {}): [Call, unknown][] => [
    [[`http://${web}${path}`, headers], answer ?? `${web}:${main}`],
    [[`http://${web}:90${path}`, headers], answer ?? `${web}:${admin}`],
  ];
  const exposePaths = {
    Expose: {
      Paths: [
        { Path: '/health', LocalPathPort: main, ListenerPort: EXPOSED.main, Protocol: 'http' },
        { Path: '/metrics', LocalPathPort: loopback, ListenerPort: EXPOSED.admin, Protocol: 'http' },
      ],
    },
  };

  test('an L7 intention holds', async () => {
    const Permissions = [{ Action: 'allow', HTTP: { PathPrefix: '/open' } }];
    await write('service-intentions', web, { Sources: [{ Name: client, Permissions }] });
    await expectFrom(client, ...onEachPort('/open'), ...onEachPort('/closed', 403));
  });

  test('a JWT intention holds', async () => {
    const { publicKey, privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
    const JWKS = btoa(JSON.stringify({ keys: [publicKey.export({ format: 'jwk' })] }));
    const encode = (part: object) => Buffer.from(JSON.stringify(part)).toString('base64url');
    const signed = [{ alg: 'RS256' }, { iss: web, exp: 2 ** 32 }].map(encode).join('.');
    const token = `${signed}.${sign('sha256', Buffer.from(signed), privateKey).toString('base64url')}`;
    await write('jwt-provider', web, { Issuer: web, JSONWebKeySet: { Local: { JWKS } } });
    await write('service-intentions', web, {
      JWT: { Providers: [{ Name: web }] },
      Sources: [{ Name: client, Action: 'allow' }],
    });
    const withToken = onEachPort('/', undefined, { authorization: `Bearer ${token}` });
    await expectFrom(client, ...withToken, ...onEachPort('/', 403));
    await allow(web, client);
    await consul.ok('DELETE', `/v1/config/jwt-provider/${web}`);
  });

  test("the name's timeout holds, and no other", async () => {
    await webDefaults({ LocalRequestTimeoutMs: 2000 });
    await expectFrom(client, ...onEachPort('/'), ...onEachPort('/wait/5000', 504));
    await webDefaults({ LocalRequestTimeoutMs: 60_000 });
    // A call to the pod's address has no timeout in the caller, and Envoy's default for a route is 15 s.
    await expectFrom(client, [`http://${at(web, admin)}/wait/16000`, `${web}:${admin}`]);
  });

  test('an exposed path leads to its own port, whatever the authority', async () => {
    await webDefaults(exposePaths);
    // The rules let callers from outside reach these listeners only in a pod that starts after the change.
    await expectFrom(
      web,
      [[`http://${at(web, EXPOSED.main)}/health`, { host: `${web}:90` }], `${web}:${main}`],
      [[`http://${at(web, EXPOSED.admin)}/metrics`, { host: `${web}:90` }], `${web}:${loopback}`],
    );
  });

  test('HTTP/2 keeps its trailers, beside a port that is marked as HTTP/1.1', async () => {
    const ports = servicePorts({ 80: main, 90: admin, 91: http2 });
    await namespace.apply(service(web, { ports: ports.with(1, { ...ports[1], appProtocol: 'http' }) }));
    await webDefaults({ Protocol: 'grpc' });
    await expectFrom(
      client,
      [`h2://${web}:91`, `${web}:${http2} grpc-status=0`],
      [`http://${web}:90`, `${web}:${admin}`],
    );
  });
});

test("a connection that a caller's proxy opened just before the name turned to HTTP serves each port", async () => {
  // The pod's own protocol keeps its listener as it is in the moment before its proxy hears of the change.
  const annotation = 'consul.hashicorp.com/proxy-config-map';
  const untilListenerIsTcp = (isTcp: boolean) =>
    eventually(async () => {
      const { filter_chains: chains } = await publicListenerOf(web);
      expect(chains.length > 1).toBe(isTcp);
    }, PATIENCE);
  await webDefaults();
  await cluster.ok('DELETE', `/api/v1/namespaces/${namespace.name}/services/webs`);
  await namespace.apply(webService(WEB_PORTS));
  await expectFrom(client, [`http://${web}`, `${web}:${main}`], [`http://${web}:91`, 502]);
  await namespace.kubectl('annotate', 'pod', web, `${annotation}={"protocol": "tcp"}`);
  await untilListenerIsTcp(true);
  // Calls at once make the caller open more connections than it has from before, and it uses the newest first.
  await answersTo(namespace, pods[client], Array<Call>(40).fill(`http://${web}/wait/500`));
  const load = await namespace.startLoad(pods[client], `http://${web}/`);
  await namespace.kubectl('annotate', 'pod', web, `${annotation}-`);
  await untilListenerIsTcp(false);
  await eventually(async () => {
    const clusters = await namespace.exec(pods[web], 'wget', '-qO-', `127.0.0.1:${ENVOY_ADMIN}/clusters`);
    expect(clusters).toContain(`local_app::127.0.0.1:${PORT_ROUTER}::`);
  }, PATIENCE);
  const calls = Array<Call>(20).fill(`http://${web}:90`);
  const answers = await answersTo(namespace, pods[client], calls).finally(() => load.stop());
  expect(answers).toEqual(calls.map(() => `${web}:${admin}`));
});
