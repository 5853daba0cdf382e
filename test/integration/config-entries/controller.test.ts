import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { CHART, helm, parseObjects } from '../../support/chart.ts';
import { CRDS_PATH, installCrds, kindOf, resource } from '../../support/config-entries.ts';
import { consulVersion } from '../../support/consul.ts';
import { diceFor } from '../../support/dice.ts';
import { eventually } from '../../support/eventually.ts';
import { type Mesh, startMesh } from './fixture.ts';
import { EVERY_KIND, httpDefaults, routingOf } from './samples.ts';

const { atLeast } = await consulVersion();
const STORES_MARKS = atLeast(1, 9);
const HAS_INTENTIONS = atLeast(1, 9);
const isKnown = (object) => atLeast(...(kindOf(object).since.split('.').map(Number) as [number, number]));
const MIGRATE = { annotations: { 'consul.hashicorp.com/migrate-entry': 'true' } };
const PEER_META = { 'external-source': 'kubernetes', 'consul.hashicorp.com/source-datacenter': 'dc1' };

let m: Mesh;
const release = (...args: string[]) =>
  helm([...args, '--namespace=default'], { connectInject: { enabled: false } }, m.cp);
const writeDefaults = (Name: string, Protocol: string, Meta?: object) =>
  m.consul.ok('PUT', '/v1/config', { Kind: 'service-defaults', Name, Protocol, ...(STORES_MARKS && { Meta }) });
const hasProtocol = (object, Protocol: string) =>
  eventually(async () => expect(await m.entry(object)).toMatchObject({ Protocol }));
const eventReasons = async ({ metadata }) =>
  (await m.cp.ok('GET', `/api/v1/events?fieldSelector=involvedObject.name=${metadata.name}`)).items.map(
    ({ reason }) => reason,
  );

beforeAll(async () => void (m = await startMesh()));
afterAll(() => m?.stop());

it('runs without the CRDs, says how to add them, and starts on them as they appear', async () => {
  const advice = 'kubectl apply --server-side --force-conflicts -f manifests/chart/crds';
  await eventually(() => expect(m.serve().output.stdout).toContain(advice));
  expect(await m.doctor()).toContain(advice);
  await release('install', 'crds', CHART, '--values=-', '--disable-openapi-validation');
  await m.apply(httpDefaults('first'));
  await m.synced(httpDefaults('first'));
  await eventually(async () => expect((await m.tryApply(resource('Mesh', 'other'), '&dryRun=All')).status).toBe(400));
});

describe.concurrent('kubectl apply', () => {
  it.for([
    [
      resource('ServiceSplitter', 'a', { splits: [{ weight: 60 }] }),
      /Consul refuses this entry: the sum of all split weights must be 100/,
    ],
    [
      resource('ServiceDefaults', 'b', { protocoll: 'http' }),
      /Consul refuses this entry: .*invalid config key "protocoll"/,
    ],
    [resource('ServiceResolver', 'c', { connectTimeout: 'soon' }), /Consul refuses this entry: .*ConnectTimeout/],
    [resource('ServiceDefaults', 'd', { name: 'first' }), /spec.name: the injector sets this field/],
    [resource('ProxyDefaults', 'e', {}), /metadata.name: .* name it "global"/],
    [resource('ServiceIntentions', 'f', { sources: [] }), /spec.destination.name: give the name/],
    [
      resource('ServiceDefaults', 'first', {}, { namespace: 'kube-system' }),
      /ServiceDefaults default\/first already configures "first"/,
    ],
  ])('refuses mistake %#, and stores nothing', async ([object, message]) => {
    const entries = async () => {
      const { status, body } = await m.consul.request('GET', `/v1/config/${kindOf(object).consulKind}`);
      expect(status === 200).toBe(isKnown(object));
      return status === 200 ? body.filter(({ Name }) => [object.metadata.name, object.spec.name].includes(Name)) : [];
    };
    const before = await entries();
    const { status, body } = await m.tryApply(object);
    expect(body.message).toMatch(message);
    expect(status).toBe(400);
    expect((await m.cp.request('GET', m.pathOf(object))).status).toBe(404);
    expect(await entries()).toEqual(before);
  });

  it('stores nothing in Consul for a dry run', async () => {
    expect((await m.tryApply(httpDefaults('dry'), '&dryRun=All')).status).toBe(201);
    expect(m.consulProxy.writes().filter(({ body }) => body.includes('"dry"'))).toHaveLength(1);
    expect(await m.entry(httpDefaults('dry'))).toBeUndefined();
  });

  it('says what a resource waits for, in writing and in deleting', async () => {
    const [defaults, resolver, splitter] = routingOf('waits');
    await m.apply(splitter);
    await m.reports(splitter, { reason: 'WaitingForEntry', message: expect.stringContaining('a ServiceResolver') });
    await m.apply(resolver);
    await m.reports(splitter, { reason: 'WaitingForEntry', message: expect.stringContaining('a ServiceDefaults') });
    await m.apply(defaults);
    await m.synced(splitter);
    await m.remove(resolver);
    await m.reports(resolver, { reason: 'WaitingForEntry', message: expect.stringContaining('still needs this one') });
    await m.remove(splitter);
    await m.gone(resolver);
  });

  it.for([1, 2, 3, 4])(
    'takes a directory in any order, and deleting it in any order leaves nothing: %i',
    async (seed) => {
      const dice = diceFor(`order ${seed}`);
      const objects = routingOf(`order-${seed}`);
      await m.apply(...dice.shuffled(objects));
      await m.synced(...objects);
      for (const object of dice.shuffled(objects)) await m.remove(object);
      await Promise.all(objects.map(m.gone));
      expect(await Promise.all(objects.map(m.entry))).toEqual(objects.map(() => undefined));
    },
  );

  it('follows an edit, and restores an entry that is changed or deleted in Consul', async ({ annotate }) => {
    const defaults = resource('ServiceDefaults', 'drift', { protocol: 'grpc' });
    await m.apply(httpDefaults('drift'));
    await m.synced(defaults);
    await m.apply(defaults);
    await m.synced(defaults);
    const drifts = [
      () => writeDefaults('drift', 'tcp'),
      () => m.consul.ok('DELETE', '/v1/config/service-defaults/drift'),
    ];
    for (const drift of drifts) {
      await hasProtocol(defaults, 'grpc');
      await drift();
      const driftedAt = performance.now();
      await hasProtocol(defaults, 'grpc');
      await annotate(`restored after ${Math.round(performance.now() - driftedAt)} ms`);
    }
    await eventually(async () => expect(await eventReasons(defaults)).toContain('EntryRestored'));
  });

  it.skipIf(!STORES_MARKS).for([
    ['by-hand', { team: 'a' }, 'someone outside Kubernetes'],
    ['by-cluster', { 'k8s-cluster-id': 'another' }, 'the cluster another'],
    ['by-datacenter', { ...PEER_META, 'consul.hashicorp.com/source-datacenter': 'dc2' }, 'the datacenter dc2'],
  ] as const)('neither writes nor deletes an entry made %s, until told to adopt it', async ([name, meta, owner]) => {
    await writeDefaults(name, 'tcp', meta);
    const before = await m.entry(httpDefaults(name));
    await m.apply(httpDefaults(name));
    await m.reports(httpDefaults(name), {
      reason: 'ExternallyManagedConfigError',
      message: expect.stringContaining(owner),
    });
    await m.remove(httpDefaults(name));
    await m.gone(httpDefaults(name));
    expect(await m.entry(httpDefaults(name))).toEqual(before);
    await m.apply(resource('ServiceDefaults', name, { protocol: 'http' }, MIGRATE));
    await m.synced(httpDefaults(name));
    expect(await m.entry(httpDefaults(name))).toMatchObject({
      Protocol: 'http',
      Meta: { 'k8s-cluster-id': m.cp.clusterId },
    });
  });

  it.skipIf(!STORES_MARKS)('does not take back an entry that another cluster has adopted', async () => {
    const defaults = resource('ServiceDefaults', 'contested', { protocol: 'http' }, MIGRATE);
    await m.apply(defaults);
    await m.synced(defaults);
    await writeDefaults('contested', 'grpc', { 'external-source': 'kubernetes', 'k8s-cluster-id': 'another' });
    await m.reports(defaults, { reason: 'MigrationFailedError' });
    await m.remove(defaults);
    await m.gone(defaults);
    expect(await m.entry(defaults)).toMatchObject({ Protocol: 'grpc' });
  });

  it.skipIf(!HAS_INTENTIONS)('refuses a second resource for a destination, and a change of destination', async () => {
    const intentions = (name: string, to: string) =>
      resource('ServiceIntentions', name, { destination: { name: to }, sources: [{ name: 'web', action: 'allow' }] });
    await m.apply(intentions('one', '*'));
    await m.synced(intentions('one', '*'));
    expect((await m.tryApply(intentions('two', '*'))).body.message).toMatch(
      /spec.destination.name: .*default\/one already/,
    );
    expect((await m.tryApply(intentions('one', 'db'))).body.message).toMatch(/cannot move to another/);
  });

  it.skipIf(STORES_MARKS)('says that this Consul cannot store our mark, and what that limits', async () => {
    await writeDefaults('unmarked', 'tcp');
    await m.apply(httpDefaults('unmarked'));
    await m.reports(httpDefaults('unmarked'), { status: 'True', message: expect.stringContaining('is overwritten') });
    await hasProtocol(httpDefaults('unmarked'), 'http');
  });
});

it('writes every kind that Consul has, and the export of the result applies with no write', async () => {
  const known = EVERY_KIND.filter(isKnown);
  await m.apply(...EVERY_KIND.toReversed());
  await m.synced(...known);
  for (const object of EVERY_KIND.filter((each) => !isKnown(each))) {
    await m.reports(object, { reason: 'ConsulTooOld', message: expect.stringContaining(kindOf(object).since) });
    await m.remove(object);
    await m.gone(object);
  }
  const { stdout, ...end } = await m.export();
  expect(end).toEqual({ status: 0, stderr: '' });
  const names = new Set(known.map(({ metadata }) => metadata.name));
  const exported = parseObjects(stdout).filter(({ metadata }) => names.has(metadata.name));
  expect(exported.map(({ kind }) => kind)).toEqual(known.map(({ kind }) => kind));
  expect(exported.find(({ kind }) => kind === 'ServiceRouter').spec).toMatchObject(routingOf('shop')[3].spec);

  const writes = m.writes().length;
  const contents = async () =>
    (await Promise.all(known.map(m.entry))).map((entry) => ({ ...entry, CreateIndex: 0, ModifyIndex: 0 }));
  const before = await contents();
  await m.apply(...exported);
  await m.synced(...exported);
  expect(m.writes().slice(writes)).toEqual([]);

  // The export alone makes the same entries again.
  for (const object of exported) await m.remove(object);
  await Promise.all(exported.map(m.gone));
  expect(await Promise.all(known.map(m.entry))).toEqual(known.map(() => undefined));
  await m.apply(...exported);
  await m.synced(...exported);
  expect(await contents()).toEqual(before);
});

it('exports entries that were made by hand as resources that adopt them', async () => {
  await writeDefaults('legacy', 'http2');
  await writeDefaults('Not_A_Name', 'tcp');
  await writeDefaults('legacy-consul-injector-refresh', 'http');
  await writeDefaults('refreshed', 'tcp', { 'consul-injector-refresh': 'true' });
  const { status, stdout, stderr } = await m.export('--unmanaged');
  // The next leader would take these for a refresh of callers that it must finish.
  for (const name of ['legacy-consul-injector-refresh', 'refreshed']) {
    await m.consul.ok('DELETE', `/v1/config/service-defaults/${name}`);
  }
  expect({ status, stderr }).toEqual({
    status: 1,
    stderr: expect.stringContaining('left out the service-defaults "Not_A_Name"'),
  });
  const exported = parseObjects(stdout);
  const legacy = exported.find(({ metadata }) => metadata.name === 'legacy');
  expect(exported.map(({ metadata }) => metadata.name)).not.toContain('legacy-consul-injector-refresh');
  await m.apply(legacy);
  await m.synced(legacy);
  expect(await m.entry(legacy)).toMatchObject({ Protocol: 'http2' });
});

it.skipIf(!STORES_MARKS)('exports as unmanaged only what has no mark, and adopting keeps its own meta', async () => {
  await writeDefaults('by-team', 'tcp', { team: 'payments' });
  const exported = parseObjects((await m.export('--unmanaged')).stdout);
  expect(exported.map(({ metadata }) => metadata.name)).toEqual(['by-team']);
  await m.apply(...exported);
  await m.synced(...exported);
  expect((await m.entry(exported[0])).Meta).toMatchObject({ team: 'payments', 'k8s-cluster-id': m.cp.clusterId });
});

it.skipIf(!STORES_MARKS)(
  "writes its entry once someone else's has gone, even if no list ever showed that one",
  async () => {
    const defaults = httpDefaults('fleeting');
    let isListFailing = false;
    m.consulProxy.fault = ({ path }) => {
      if (path !== '/v1/config/service-defaults') return undefined;
      isListFailing = true;
      return 'reset';
    };
    await writeDefaults('ends-the-blocking-query', 'tcp');
    await eventually(() => expect(isListFailing).toBe(true));
    await writeDefaults('fleeting', 'tcp', { 'k8s-cluster-id': 'another' });
    await m.apply(defaults);
    await m.reports(defaults, { reason: 'ExternallyManagedConfigError' });
    await m.consul.ok('DELETE', '/v1/config/service-defaults/fleeting');
    m.consulProxy.fault = () => undefined;
    await m.synced(defaults);
  },
);

it('writes nothing while consul-k8s holds its Lease, and then adopts its entries without deleting one', async () => {
  const leases = '/apis/coordination.k8s.io/v1/namespaces/kube-public/leases';
  const spec = {
    holderIdentity: 'consul-k8s',
    leaseDurationSeconds: 90,
    renewTime: new Date().toISOString().replace('Z', '000Z'),
  };
  await m.cp.ok('POST', leases, { metadata: { name: 'consul-controller-lock' }, spec });
  await eventually(async () => expect(await m.metric('config_entries_standby')).toBe(1));
  const calls = m.consulProxy.calls.length;
  const theirs = resource(
    'ServiceDefaults',
    'theirs',
    { protocol: 'http' },
    { finalizers: ['finalizers.consul.hashicorp.com'] },
  );
  await writeDefaults('theirs', 'http', PEER_META);
  const { CreateIndex } = await m.entry(theirs);
  await m.apply(theirs);
  await eventually(async () => expect(await eventReasons(theirs)).toEqual(['StandingBy']));
  expect((await m.read(theirs)).status).toBeUndefined();
  expect(m.consulProxy.calls.slice(calls).filter(({ method }) => method !== 'GET')).toEqual([]);

  // consul-k8s does not release its Lease, which has to run out.
  await m.cp.ok('PATCH', `${leases}/consul-controller-lock`, { spec: { leaseDurationSeconds: 1 } });
  await m.synced(theirs);
  const Meta = { 'k8s-cluster-id': m.cp.clusterId };
  expect(await m.entry(theirs)).toMatchObject({ CreateIndex, Protocol: 'http', ...(STORES_MARKS && { Meta }) });
});

it('deletes an entry again if Consul only said that it had deleted it', async () => {
  const defaults = httpDefaults('not-yet-replayed');
  await m.apply(defaults);
  await m.synced(defaults);
  m.consulProxy.fault = ({ method }) => {
    if (method !== 'DELETE') return undefined;
    m.consulProxy.fault = () => undefined;
    return { status: 200, body: 'true' };
  };
  await m.remove(defaults);
  await m.gone(defaults);
  expect(await m.entry(defaults)).toBeUndefined();
});

/** Deletes a resource whose first write got no answer, so that it outlasts its entry. Gives that write's body. */
async function deleteAfterUnansweredWrite(defaults) {
  let lateBody;
  m.consulProxy.fault = ({ query, body }) => {
    if (lateBody || query.get('cas') !== '0') return undefined;
    lateBody = JSON.parse(body);
    return 'reset';
  };
  await m.apply(defaults);
  await m.synced(defaults);
  await m.remove(defaults);
  await eventually(async () => expect(await m.entry(defaults)).toBeUndefined());
  return lateBody;
}

it('deletes an entry that an unanswered write brings back after its deletion', async () => {
  const defaults = httpDefaults('late');
  await m.consul.ok('PUT', '/v1/config', await deleteAfterUnansweredWrite(defaults));
  await m.gone(defaults);
  expect(await m.entry(defaults)).toBeUndefined();
});

/** Someone else writes the entry while its deleted resource waits for late writes. Gives what Consul has in the end. */
async function entryAfterSuccessor(defaults) {
  const { Kind, Name } = await deleteAfterUnansweredWrite(defaults);
  const reads = () => m.consulProxy.calls.filter(({ path }) => path.endsWith(`/${Name}`));
  await eventually(() =>
    expect(
      reads()
        .slice(-2)
        .map(({ method }) => method),
    ).toEqual(['GET', 'GET']),
  );
  await m.consul.ok('PUT', '/v1/config', { Kind, Name, Protocol: 'grpc' });
  await m.gone(defaults);
  return m.entry(defaults);
}

it.skipIf(!STORES_MARKS)("spares someone else's entry that follows the deletion", async () => {
  expect(await entryAfterSuccessor(httpDefaults('successor'))).toMatchObject({ Protocol: 'grpc' });
});

it.skipIf(STORES_MARKS)(
  "deletes even someone else's entry that follows the deletion, where Consul stores no mark",
  async () => {
    expect(await entryAfterSuccessor(httpDefaults('successor'))).toBeUndefined();
  },
);

describe('a resource that another leader deleted, unseen by a watch that lags,', () => {
  async function deleteUnseen(defaults) {
    let isSilenced = false;
    m.kubeProxy.fault = ({ path, query }) => {
      if (!path.endsWith('/servicedefaults') || !query.has('watch')) return undefined;
      isSilenced = true;
      return { keepLine: () => false };
    };
    m.kubeProxy.cut();
    await eventually(() => expect(isSilenced).toBe(true));
    await m.remove(defaults);
    await m.consul.ok('DELETE', `/v1/config/service-defaults/${defaults.metadata.name}`);
    await m.cp.ok('PATCH', m.pathOf(defaults), { metadata: { finalizers: [] } });
  }

  async function untilAskedFor(defaults, resume = (): unknown => undefined) {
    const calls = m.kubeProxy.calls.length;
    await resume();
    const asked = () => m.kubeProxy.calls.slice(calls).filter(({ path }) => path.startsWith(m.pathOf(defaults)));
    await eventually(() => expect(asked()).not.toEqual([]));
  }

  async function expectNoEntryAfter(defaults, resume: () => unknown) {
    await untilAskedFor(defaults, resume);
    m.kubeProxy.fault = () => undefined;
    m.kubeProxy.cut();
    expect(await m.entry(defaults)).toBeUndefined();
  }

  it('gets no entry from the retry of a write that had failed', async () => {
    const defaults = httpDefaults('retried');
    m.consulProxy.fault = ({ method, query }) => (method === 'PUT' && query.get('cas') === '0' ? 'reset' : undefined);
    await m.apply(defaults);
    await m.reports(defaults, { reason: 'ConsulAgentError' });
    await deleteUnseen(defaults);
    // The tries that began before the deletion are over once the controller asks again.
    await untilAskedFor(defaults);
    await expectNoEntryAfter(defaults, () => (m.consulProxy.fault = () => undefined));
  });

  it('gets no entry from a replica that takes over', async () => {
    const defaults = httpDefaults('deleted');
    await m.apply(defaults);
    await m.synced(defaults);
    const lease = `/apis/coordination.k8s.io/v1/namespaces/${m.installation.namespace}/leases/${m.installation.name}`;
    await m.cp.ok('PATCH', lease, { spec: { holderIdentity: 'another', leaseDurationSeconds: 600 } });
    await eventually(async () => expect(await m.metric('leader')).toBe(0));
    await deleteUnseen(defaults);
    await expectNoEntryAfter(defaults, () => m.cp.ok('PATCH', lease, { spec: { holderIdentity: null } }));
  });
});

it('deletes nothing through a restart with failing lists and no Consul, and judges what the webhook missed', async () => {
  const writes = m.writes().length;
  await m.installation.stopReplicas();
  const invalid = resource('ServiceSplitter', 'invalid', { splits: [{ weight: 60 }] });
  const duplicate = resource('ServiceDefaults', 'first', { protocol: 'tcp' }, { namespace: 'kube-system' });
  await m.apply(invalid, duplicate);
  m.kubeProxy.fault = ({ path }) => (path.endsWith('/servicedefaults') ? { status: 500 } : undefined);
  m.consulProxy.fault = () => 'reset';
  await m.start();
  await m.reports(invalid, {
    reason: 'ConsulAgentError',
    message: expect.stringContaining('the call to Consul failed'),
  });
  expect((await m.read(invalid)).status.conditions[1]).toMatchObject({ type: 'Unconfirmed', status: 'True' });
  const unchecked = await m.tryApply(resource('ServiceRouter', 'unchecked'), '&dryRun=All');
  expect(unchecked).toMatchObject({ status: 201, headers: { warning: expect.stringContaining('could not check') } });
  m.consulProxy.fault = () => undefined;
  await m.reports(invalid, { message: expect.stringContaining('weights must be 100') });
  expect((await m.read(invalid)).status.conditions).toHaveLength(1);
  m.kubeProxy.fault = () => undefined;
  await m.reports(duplicate, { reason: 'DuplicateResource' });
  await eventually(async () => expect(await m.metric('config_entries_not_synced')).toBe(2));
  expect(await m.doctor()).toMatch(/ServiceSplitter default\/invalid is not synced: Consul refuses/);

  for (const object of [invalid, duplicate]) await m.remove(object).then(() => m.gone(object));
  await hasProtocol(httpDefaults('first'), 'http');
  expect(
    m
      .writes()
      .slice(writes)
      .filter(({ body }) => !body.includes('"invalid"')),
  ).toEqual([]);
});

it('keeps every entry when the release is uninstalled or a CRD is deleted, and resumes when it returns', async () => {
  const writes = m.writes().length;
  const first = httpDefaults('first');
  await release('uninstall', 'crds');
  expect((await m.read(first)).metadata.deletionTimestamp).toBeUndefined();
  const crd = `${CRDS_PATH}/servicedefaults.consul.hashicorp.com`;
  await m.cp.ok('DELETE', crd);
  await eventually(async () => expect((await m.cp.request('GET', crd)).status).toBe(404));
  await installCrds(m.cp, ['ServiceDefaults']);
  await m.apply(first);
  await m.synced(first);
  expect(m.writes().slice(writes)).toEqual([]);
  expect(await m.entry(httpDefaults('drift'))).toMatchObject({ Protocol: 'grpc' });
});

it.skipIf(!STORES_MARKS)('has doctor list an entry whose resource went with its CRD', async () => {
  expect(await m.doctor()).toContain('the service-defaults entry drift, which has no resource now');
});
