import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { CRDS_PATH, resource } from '../../support/config-entries.ts';
import { consulVersion } from '../../support/consul.ts';
import { eventually } from '../../support/eventually.ts';
import { startTcpProxy } from '../../support/fault-proxy.ts';
import {
  acceptor,
  decodeToken,
  dialer,
  HOME,
  type Peers,
  pathOf,
  secretPath,
  startPeers,
  TEAM_A,
  TEAM_B,
  TENANT,
} from './fixture.ts';

const { atLeast } = await consulVersion();
const VERSION = 'consul.hashicorp.com/peering-version';
const FINALIZED = { finalizers: ['finalizers.consul.hashicorp.com'] };
const LEASES = '/apis/coordination.k8s.io/v1/namespaces/kube-public/leases';

// Each peering has a name of its own, at both ends.
describe.skipIf(!atLeast(1, 16))('peering', () => {
  let p: Peers;
  beforeAll(async () => {
    p = await startPeers();
  });
  afterAll(() => p?.stop());

  const annotate = (object, annotations: object) => p.cp.ok('PATCH', pathOf(object), { metadata: { annotations } });
  const dialFromRemote = (PeerName: string, PeeringToken: string) =>
    p.remote.ok('POST', '/v1/peering/establish', { PeerName, PeeringToken });
  const peeringOf = (name: string) => p.consul.ok('GET', `/v1/peering/${name}`);
  const untilDeleted = (consul: Peers['consul'], name: string) =>
    eventually(async () => expect((await consul.request('GET', `/v1/peering/${name}`)).status).toBe(404));

  describe.concurrent('side by side', () => {
    it('an acceptor hands out a token, shows the state, peers again once terminated, and takes its peering along', async () => {
      const accepts = acceptor('accepts');
      expect(await p.apply(accepts)).toContain('does not set peering.peerThroughMeshGateways');
      await p.shows(accepts, 'PENDING');
      await dialFromRemote('accepts', await p.tokenIn('accepts'));
      await p.shows(accepts, 'ACTIVE');
      expect(p.tokensMade('accepts')).toBe(1);

      await p.remote.ok('DELETE', '/v1/peering/accepts');
      expect((await p.shows(accepts, 'TERMINATED')).conditions[1].message).toContain(VERSION);
      await untilDeleted(p.remote, 'accepts');
      await annotate(accepts, { [VERSION]: '2' });
      expect(await p.shows(accepts, 'PENDING')).toMatchObject({ latestPeeringVersion: 2 });
      const token = await p.tokenIn('accepts');
      await dialFromRemote('accepts', token);
      await p.shows(accepts, 'ACTIVE');
      expect(p.tokensMade('accepts')).toBe(2);
      expect(p.installation.replicas[0].output.stdout).not.toContain(token.slice(-200, -100));

      await p.remove(accepts);
      await untilDeleted(p.consul, 'accepts');
      expect((await p.cp.request('GET', secretPath('accepts'))).status).toBe(404);
    });

    it('a dialer sends each token once, whatever happens to its Secret', async () => {
      const dials = dialer('dials');
      await p.apply(dials);
      await p.shows(dials, undefined, 'SecretMissing');
      await p.putToken('dials', 'a password');
      expect(JSON.stringify(await p.shows(dials, undefined, 'InvalidToken'))).not.toContain('password');
      const voided = await p.remoteToken('dials');
      const first = await p.remoteToken('dials');
      await p.putToken('dials', voided);
      await p.shows(dials, 'PENDING', 'TokenRefused');
      await p.putToken('dials', first);
      await p.shows(dials, 'ACTIVE');

      const relabelled = await p.putToken('dials', `${first}\n`, HOME, { team: 'platform' });
      await annotate(dials, { [VERSION]: '1' });
      await p.reconciled('dials');
      expect((await p.shows(dials, 'ACTIVE')).secret.resourceVersion).toBe(relabelled.metadata.resourceVersion);
      await p.putToken('dials', await p.remoteToken('another'));
      await p.shows(dials, 'ACTIVE', 'TokenOfOtherPeering');

      await p.putToken('dials', first);
      await p.shows(dials, 'ACTIVE');
      await p.remote.ok('DELETE', '/v1/peering/dials');
      await p.shows(dials, 'TERMINATED');
      await untilDeleted(p.remote, 'dials');
      const second = await p.remoteToken('dials');
      await p.putToken('dials', second);
      await p.shows(dials, 'ACTIVE');
      await p.putToken('dials', first);
      await p.reconciled('dials');
      await p.consul.ok('DELETE', '/v1/peering/dials');
      await p.shows(dials, undefined, 'TokenSpent');
      expect(p.sent('dials')).toEqual([voided, first, second]);
    });

    it('a dialer keeps its token while the peer is out of reach, and shows a broken connection', async () => {
      const [address] = decodeToken(await p.remoteToken('far')).ServerAddresses;
      const link = await startTcpProxy(`tcp://${address}`);
      link.set('refuse');
      const far = dialer('far');
      await p.putToken('far', await p.remoteToken('far', { ServerExternalAddresses: [new URL(link.url).host] }));
      await p.apply(far);
      expect((await p.shows(far, 'PENDING', 'PeerUnreachable')).conditions[0].message).toContain(
        new URL(link.url).host,
      );
      link.set('open');
      await p.shows(far, 'ACTIVE');
      const sends = p.sent('far').length;
      link.set('refuse');
      link.cut();
      await p.shows(far, 'FAILING');
      expect(await p.doctor('peering')).toContain('the peering far is FAILING');
      link.set('open');
      await p.shows(far, 'ACTIVE');
      expect(p.sent('far')).toHaveLength(sends);
      await p.remove(far);
      link.stop();
    });

    it("a namespace gets nothing of another's peering, and a tenant cannot peer or export", async () => {
      const own = acceptor('shared', TEAM_A);
      await p.apply(own);
      await p.shows(own, 'PENDING');
      const [{ ID }, token] = [await peeringOf('shared'), await p.tokenIn('shared', TEAM_A)];
      const exported = resource('ExportedServices', 'default', {}, { namespace: TENANT });
      const migrating = { ...FINALIZED, annotations: { 'consul.hashicorp.com/migrate-entry': 'true' } };
      const [rival, tenant] = [acceptor('shared', TEAM_B, migrating), acceptor('shared', TENANT, migrating)];
      expect((await p.tryApply(rival)).body.message).toContain('PeeringAcceptor team-a/shared already stands');
      for (const object of [tenant, dialer('dials', TENANT), exported])
        expect((await p.tryApply(object)).body.message).toContain("add tenant to the chart's peering.namespaces");

      // The webhook may be down, and a tenant may be able to write a status.
      const webhooks = `/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/${p.installation.name}`;
      const objectSelector = { matchExpressions: [{ key: 'unchecked', operator: 'DoesNotExist' }] };
      const { webhooks: entries } = await p.cp.ok('GET', webhooks);
      await p.cp.ok('PATCH', webhooks, { webhooks: entries.map((entry) => ({ ...entry, objectSelector })) });
      for (const [object, reason] of [
        [rival, 'DuplicateResource'],
        [tenant, 'WrongNamespace'],
      ]) {
        await eventually(() => p.apply({ ...object, metadata: { ...object.metadata, labels: { unchecked: '' } } }));
        await p.cp.ok('PATCH', `${pathOf(object)}/status`, { status: { secret: object.spec.peer.secret } });
        await p.shows(object, undefined, reason);
        expect((await p.cp.request('GET', secretPath('shared', object.metadata.namespace))).status).toBe(404);
        await p.remove(object);
      }
      expect(await peeringOf('shared')).toMatchObject({ ID, State: 'PENDING' });
      expect([await p.tokenIn('shared', TEAM_A), p.tokensMade('shared')]).toEqual([token, 1]);

      // The mark guards the peering even when its resource was removed by force.
      await eventually(async () => {
        await p.cp.ok('PATCH', pathOf(own), { metadata: { labels: { unchecked: '' } } });
        await p.cp.ok('PATCH', pathOf(own), { spec: { peer: { secret: { backend: 'vault' } } } });
      });
      await p.shows(own, 'PENDING', 'InvalidSpec');
      await p.cp.ok('PATCH', pathOf(own), { metadata: { finalizers: null } });
      await p.remove(own);
      await p.apply(rival);
      await p.shows(rival, undefined, 'ExternallyManagedPeering');
      await p.remove(rival);
      expect(await peeringOf('shared')).toMatchObject({ ID, State: 'PENDING' });
    });

    it('the injector has rights only on the listed Secrets, and overwrites none that is not its own', async () => {
      const token = await p.cp.accountToken(HOME, p.installation.name);
      const statusOf = async (path: string) => (await p.cp.request('GET', path, undefined, { token })).status;
      expect(await statusOf(secretPath('kept', TEAM_B))).toBe(404);
      for (const path of [secretPath('consul-bootstrap-acl-token'), secretPath('kept', TENANT), secretPath('')])
        expect(await statusOf(path), path).toBe(403);
      const unlisted = acceptor('unlisted');
      expect(await p.apply(unlisted)).toContain('peering.secretNames');
      await p.shows(unlisted, undefined, 'SecretNotAllowed');
      await p.remove(unlisted);

      const kept = acceptor('kept', TEAM_B);
      await p.putToken('kept', 'a password', TEAM_B);
      await p.apply(kept);
      await p.shows(kept, undefined, 'SecretInUse');
      await p.remove(kept);
      expect(await p.tokenIn('kept', TEAM_B)).toBe('a password');
    });
  });

  it('a token whose answer is lost with the leader is not sent by the next', async () => {
    const lost = dialer('lost');
    const [leader] = p.installation.replicas;
    await p.installation.startReplica();
    const token = await p.remoteToken('lost');
    await p.putToken('lost', token);
    // The leader stops at the very call, so that only what it stored before can tell the next.
    p.proxy.fault = async ({ path, body }) => {
      if (path !== '/v1/peering/establish') return undefined;
      p.proxy.fault = () => undefined;
      await leader.stop('SIGKILL');
      await p.consul.ok('POST', path, JSON.parse(body));
      return 'reset';
    };
    await p.apply(lost);
    await p.shows(lost, 'ACTIVE');

    const rotated = await p.remoteToken('lost');
    p.proxy.fault = ({ path }) => (path === '/v1/peering/establish' ? 'lose-reply' : undefined);
    const { metadata } = await p.putToken('lost', rotated);
    await eventually(async () =>
      expect((await p.shows(lost, 'ACTIVE')).secret.resourceVersion).toBe(metadata.resourceVersion),
    );
    p.proxy.fault = () => undefined;
    expect(p.sent('lost')).toEqual([token, rotated]);
  });

  it('apply and the status name what keeps calls from crossing', async () => {
    const inHome = (kind: string, name: string, spec: object) => resource(kind, name, spec, { namespace: HOME });
    const resolver = (peer: string) => inHome('ServiceResolver', 'api', { failover: { '*': { targets: [{ peer }] } } });
    const exported = inHome('ExportedServices', 'default', {
      services: [{ name: 'db', consumers: [{ peer: 'lost' }] }],
    });
    const intentions = (name: string, source: object) =>
      inHome('ServiceIntentions', name, {
        destination: { name },
        sources: [{ name: 'web', action: 'allow', ...source }],
      });
    const warningsOf = async (object) =>
      String(
        (await p.cp.request('POST', `${pathOf(object).replace(/\/[^/]+$/, '')}?dryRun=All`, object)).headers.warning,
      );
    const warns = (object, text: RegExp) => eventually(async () => expect(await warningsOf(object)).toMatch(text));
    const registerApi = (Status: string) =>
      p.remote.ok('PUT', '/v1/catalog/register', {
        Node: 'machine',
        Address: '127.0.0.1',
        Service: { Service: 'api', Port: 1 },
        Check: { Name: 'api', ServiceID: 'api', Status },
      });

    await warns(resolver('lots'), /no peering named \S+lots\S+ is active/);
    await warns(intentions('db', { peer: 'lots' }), /no peering named/);
    await warns(resolver('lost'), /does not export \S+api.*no intention of this cluster/);
    await warns(exported, /no intention lets a caller of the peer/);
    await registerApi('critical');
    await p.remote.ok('PUT', '/v1/config', {
      Kind: 'exported-services',
      Name: 'default',
      Services: [{ Name: 'api', Consumers: [{ Peer: 'lost' }] }],
    });
    await warns(resolver('lost'), /api\S+ has no healthy instance at the peer/);
    expect(await p.doctor('peering')).toContain('every instance of api at the peer lost is unhealthy');

    await registerApi('passing');
    await p.apply(intentions('api', {}));
    await p.apply(intentions('db', { peer: 'lost' }));
    await warns(resolver('lost'), /^undefined$/);
    await eventually(async () => expect(await warningsOf(exported)).not.toContain('no intention'));
    await eventually(async () => expect((await p.read(dialer('lost'))).status.importedServices).toBe(1));
  });

  it('what consul-k8s made is left to it while it runs, and then taken over with no write', async () => {
    const spec = {
      holderIdentity: 'theirs',
      leaseDurationSeconds: 90,
      renewTime: new Date().toISOString().replace('Z', '000Z'),
    };
    await p.cp.ok('POST', LEASES, { metadata: { name: 'consul-controller-lock' }, spec });
    await eventually(() => expect(p.installation.replicas[0].output.stdout).toContain('holds its Lease'));
    const label = { 'consul.hashicorp.com/peering-token': 'true' };
    const { PeeringToken: handedOut } = await p.consul.ok('POST', '/v1/peering/token', { PeerName: 'theirs-in' });
    await dialFromRemote('theirs-in', handedOut);
    const PeeringToken = await p.remoteToken('theirs-out');
    await p.consul.ok('POST', '/v1/peering/establish', { PeerName: 'theirs-out', PeeringToken });
    await p.putToken('theirs-in', handedOut, TEAM_A, label);
    await p.putToken('theirs-out', PeeringToken, TEAM_A, label);
    const metadata = { ...FINALIZED, annotations: { [VERSION]: '3' } };
    const theirs = [acceptor('theirs-in', TEAM_A, metadata), dialer('theirs-out', TEAM_A, metadata)];
    for (const object of theirs) {
      await p.apply(object);
      // The Secret has been relabelled since.
      const status = { secret: { ...object.spec.peer.secret, resourceVersion: '1' }, latestPeeringVersion: 3 };
      await p.cp.ok('PATCH', `${pathOf(object)}/status`, { status });
    }
    const events = `/api/v1/namespaces/${TEAM_A}/events?fieldSelector=reason=StandingBy`;
    await eventually(async () => expect((await p.cp.ok('GET', events)).items).toHaveLength(2));
    expect((await p.read(theirs[1])).status.conditions).toBeUndefined();

    await p.cp.ok('PATCH', `${LEASES}/consul-controller-lock`, { spec: { leaseDurationSeconds: 1 } });
    for (const object of theirs) await p.shows(object, 'ACTIVE');
    expect([p.sent('theirs-out'), p.tokensMade('theirs-in')]).toEqual([[], 0]);
    expect(await p.tokenIn('theirs-in', TEAM_A)).toBe(handedOut);
  });

  it('a peering that was made by hand is adopted only on request', async () => {
    await p.consul.ok('POST', '/v1/peering/token', { PeerName: 'early' });
    const early = acceptor('early');
    expect(await p.apply(early)).toContain('migrate-entry');
    await p.shows(early, undefined, 'ExternallyManagedPeering');
    await annotate(early, { 'consul.hashicorp.com/migrate-entry': 'true' });
    await p.shows(early, 'PENDING');
  });

  it('an unused token is replaced once it should lead to the mesh gateways, and waits for one', async () => {
    const mesh = resource('Mesh', 'mesh', { peering: { peerThroughMeshGateways: true } }, { namespace: HOME });
    await p.apply(mesh);
    await eventually(() => p.consul.ok('GET', '/v1/config/mesh/mesh'));
    const late = acceptor('accepts');
    expect(await p.apply(late)).toContain('no mesh gateway has an address');
    await p.shows(late, undefined, 'NoGateway');
    const TaggedAddresses = { wan: { Address: '127.0.0.9', Port: 443 } };
    const Service = { Kind: 'mesh-gateway', Service: 'mesh-gateway', Port: 1, TaggedAddresses };
    await p.consul.ok('PUT', '/v1/catalog/register', { Node: 'gateway', Address: '127.0.0.1', Service });
    await p.shows(late, 'PENDING');
    await eventually(async () =>
      expect(decodeToken(await p.tokenIn('early')).ServerAddresses).toEqual(['127.0.0.9:443']),
    );
    await p.reconciled('early');
    expect(p.tokensMade('early')).toBe(2);
  });

  it('a peering whose namespace may no longer peer is named by doctor, and goes with its resource', async () => {
    await p.cp.ok('PATCH', pathOf(resource('Mesh', 'mesh', {}, { namespace: HOME })), { spec: { peering: null } });
    await eventually(async () => expect((await p.consul.ok('GET', '/v1/config/mesh/mesh')).Peering).toBeUndefined());
    const left = resource('PeeringDialer', 'left', dialer('dials').spec, { namespace: TEAM_B });
    await p.putToken('dials', await p.remoteToken('left'), TEAM_B);
    await p.apply(left);
    await p.shows(left, 'ACTIVE');
    expect(await p.doctor('peering')).not.toContain('the peering left');
    await p.allowOnly(TEAM_A);
    const { conditions } = await p.shows(left, undefined, 'WrongNamespace');
    expect(conditions[0].message).toContain('Its peering stays in force until this resource is deleted');
    const report = await p.doctor('peering');
    expect(report).toContain('the peering left is still ACTIVE, although its namespace team-b may no longer peer');
    const [, remedy] = /End it with kubectl ([^,]+),/.exec(report);
    expect(await p.cp.kubectl(remedy.split(' '))).toMatchObject({ status: 0 });
    await untilDeleted(p.consul, 'left');
  });

  it('deleting a CRD deletes no peering', async () => {
    await p.cp.ok('DELETE', `${CRDS_PATH}/peeringdialers.consul.hashicorp.com`);
    await eventually(async () => expect((await p.cp.request('GET', pathOf(dialer('lost')))).status).toBe(404));
    expect(await peeringOf('lost')).toMatchObject({ State: 'ACTIVE' });
  });
});
