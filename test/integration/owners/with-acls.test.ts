import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { loginMeta } from '../../../src/mesh/catalog/names.ts';
import { eventually } from '../../support/eventually.ts';
import { examine, findingsOf } from '../doctor/fixture.ts';
import { type Mesh, startMesh } from './fixture.ts';

const SHARE_WITH = 'consul-injector/share-with';
const WAYS_OUT = /another name.*consul-injector\/share-with=.*global\.enableConsulNamespaces/;
const SLOW = { timeout: 180_000 };

let mesh: Mesh;
beforeAll(async () => void (mesh = await startMesh()), SLOW.timeout);
afterAll(() => mesh?.stop());

const twoNamespaces = () => Promise.all([mesh.cp.createNamespace(), mesh.cp.createNamespace()]);
const untilLogin = (wanted: boolean, ...login: Parameters<Mesh['logsInAs']>) =>
  eventually(async () => expect(await mesh.logsInAs(...login)).toBe(wanted), { interval: 300 });
const converge = async (...flags: string[]) => expect(await mesh.aclInit(...flags)).toMatchObject({ status: 0 });
const doctorSays = async (check: string) =>
  findingsOf((await examine([...mesh.commandFlags, `--check=${check}`], mesh.env))[check]);

async function snapshot() {
  const headers = { 'x-consul-token': mesh.consul.token };
  const url = `${mesh.consul.url}/v1/snapshot`;
  const body = await (await fetch(url, { headers })).arrayBuffer();
  return async () => expect((await fetch(url, { method: 'PUT', headers, body })).status).toBe(200);
}

// Each test leaves the installation as the next one needs it.
describe.sequential('the owner of a flat name', SLOW, () => {
  it('is chosen at an upgrade with no running pod cut off, and no moment in which it cannot log in', async () => {
    const [prod, staging] = await twoNamespaces();
    // This is how an earlier release left things: any account logs in, and no route or role is stored.
    await converge('--shared-names=always');
    await mesh.serve('--shared-names=always');
    const early = await mesh.runPod(staging, 'cart');
    await mesh.createService(prod, 'cart');
    const own = await mesh.runPod(prod, 'cart');
    expect(await mesh.logsInAs(staging, 'never-run')).toBe(true);
    await mesh.installation.stopReplicas();
    await mesh.cp.ok('DELETE', mesh.routePath('cart'));
    for (const { ID } of await mesh.consul.ok('GET', '/v1/acl/roles'))
      await mesh.consul.ok('DELETE', `/v1/acl/role/${ID}`);

    expect(await doctorSays('name-owners')).toEqual([
      expect.stringMatching(
        `new pods of .*${early.metadata.name} in namespace ${staging} are refused: .* namespace ${prod}$`,
      ),
    ]);
    expect(await doctorSays('auth-method')).toEqual([expect.stringContaining('log in under any name')]);
    expect(await mesh.aclInit('--timeout=3s')).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('has not made the roles'),
    });
    expect(await mesh.logsInAs(prod, 'cart')).toBe(true);

    await Promise.all([converge(), mesh.serve()]);
    expect((await mesh.routeOf('cart')).owner).toMatchObject({ namespace: prod, keptFor: [staging] });
    expect(await doctorSays('auth-method')).toEqual([]);
    expect([await mesh.logsInAs(prod, 'cart'), await mesh.logsInAs(staging, 'cart')]).toEqual([true, true]);
    expect(await mesh.logsInAs(staging, 'never-run')).toBe(false);
    expect(await mesh.answering('cart')).toEqual([prod, staging].sort());
    expect((await mesh.eventIn(prod, 'NameWanted')).message).toContain(`${staging} still has pods`);
    expect((await mesh.tryPod(staging, 'cart')).body.message).toMatch(WAYS_OUT);

    await mesh.removePod(early);
    await untilLogin(false, staging, 'cart');
    await mesh.removePod(own);
  });

  it('alone can apply, run and log in under it, until it lets another namespace in', async () => {
    const [prod, staging] = await twoNamespaces();
    const deployments = `/apis/apps/v1/namespaces/${staging}/deployments`;
    const deployment = (name: string) => ({
      metadata: { name },
      spec: { selector: { matchLabels: { app: 'db' } }, template: mesh.templateOf('db') },
    });
    await mesh.cp.ok('POST', deployments, deployment('earlier'));
    await mesh.createService(prod, 'db');
    await mesh.runPod(prod, 'db');
    await untilLogin(true, prod, 'db');

    for (const { status, body } of [
      await mesh.tryPod(staging, 'db'),
      await mesh.cp.request('POST', deployments, deployment('later')),
    ]) {
      expect(status).toBe(400);
      expect(body.message).toContain(`the name "db" belongs to namespace ${prod}`);
      expect(body.message).toMatch(WAYS_OUT);
    }
    await mesh.cp.ok('PATCH', `${deployments}/earlier`, { spec: { replicas: 0 } });
    expect((await mesh.tryLogin(staging, 'db')).status).toBe(403);
    expect(await mesh.eventIn(prod, 'NameWanted', 'ServiceAccount')).toMatchObject({
      involvedObject: { kind: 'ServiceAccount', name: 'db' },
      message: expect.stringContaining(`Namespace ${staging} was refused`),
    });

    await mesh.annotate(prod, 'serviceaccounts/db', { [SHARE_WITH]: `Not A Namespace, ${staging}` });
    const sharer = await mesh.runPod(staging, 'db');
    await untilLogin(true, staging, 'db');
    await eventually(async () => expect(await mesh.answering('db')).toEqual([prod, staging].sort()));
    expect((await mesh.eventIn(prod, 'AnnotationIgnored')).message).toContain('"Not A Namespace" is ignored');

    const token = (await mesh.tryLogin(staging, 'db')).body.SecretID;
    await mesh.annotate(prod, 'serviceaccounts/db', { [SHARE_WITH]: null });
    await untilLogin(false, staging, 'db');
    expect(await mesh.mayBe(token, 'db')).toBe(false);
    await eventually(async () => expect(await mesh.consul.ok('GET', '/v1/catalog/service/db')).toHaveLength(1));
    expect(await mesh.answering('db')).toEqual([prod]);
    expect((await mesh.eventIn(staging, 'RegistrationRefused')).message).toMatch(WAYS_OUT);
    await eventually(async () => expect((await mesh.conditionOf(sharer, 'takes-calls')).reason).toBe('OtherNamespace'));
  });

  it('keeps it over a scale to zero, a change of leader and an older snapshot, and loses it with its account', async () => {
    const [prod, staging] = await twoNamespaces();
    const beforeAnyOwner = await snapshot();
    await mesh.removePod(await mesh.runPod(prod, 'api'));
    await untilLogin(true, prod, 'api');
    await eventually(async () => expect(await mesh.consul.ok('GET', '/v1/catalog/service/api')).toEqual([]));
    const whileProdOwns = await snapshot();
    const expectOwner = async (owner: string, other: string) => {
      await untilLogin(true, owner, 'api');
      await untilLogin(false, other, 'api');
      expect((await mesh.tryPod(other, 'api')).body.message).toContain(`belongs to namespace ${owner}`);
    };
    await expectOwner(prod, staging);

    await mesh.serve();
    await beforeAnyOwner();
    // The role is back only once the new leader has swept.
    await expectOwner(prod, staging);

    await mesh.cp.ok('DELETE', `${mesh.home(prod)}/serviceaccounts/api`);
    await mesh.runPod(staging, 'api');
    await expectOwner(staging, prod);
    await whileProdOwns();
    await expectOwner(staging, prod);
  });

  it('has its pods log in again after its role is deleted', async () => {
    const [prod] = await twoNamespaces();
    const pod = await mesh.runPod(prod, 'mail');
    await untilLogin(true, prod, 'mail');
    const meta = loginMeta({ ...pod.metadata, clusterId: mesh.cp.clusterId });
    const { Roles, AccessorID } = (await mesh.tryLogin(prod, 'mail', meta)).body;
    await mesh.consul.ok('DELETE', `/v1/acl/role/${Roles[0].ID}`);
    const initContainerStatuses = pod.spec.initContainers.map(({ name, image }) => ({
      name,
      image,
      imageID: '',
      ready: true,
      restartCount: 0,
      state: name.endsWith('init') ? { terminated: { exitCode: 0 } } : { running: {} },
    }));
    await mesh.cp.ok('PATCH', `${mesh.podPath(pod)}/status`, { status: { initContainerStatuses } });
    await mesh.eventIn(prod, 'TokenLost');
    const tokens = await mesh.consul.ok('GET', '/v1/acl/tokens');
    expect(tokens.map((token) => token.AccessorID)).not.toContain(AccessorID);
    await untilLogin(true, prod, 'mail');
  });

  it('keeps it with namespaces on while its pods run, and no namespace gets a name that is not its own', async () => {
    const flags = ['--enable-consul-namespaces', '--flat-namespace=platform'];
    for (const name of ['platform', 'b', 'a--b', 'b-sidecar-proxy']) await mesh.cp.createNamespace(name);
    const flat = await mesh.runPod('b', 'shop');
    await Promise.all([converge(...flags), mesh.serve(...flags)]);
    expect(await mesh.logsInAs('b', 'shop')).toBe(true);
    expect(await mesh.logsInAs('b', 'default', 'default--b')).toBe(true);
    expect(await mesh.logsInAs('a--b', 'web', 'web--a--b')).toBe(true);
    expect(await mesh.logsInAs('platform', 'billing')).toBe(true);
    expect(await mesh.logsInAs('b', 'billing')).toBe(false);
    for (const [namespace, account] of [
      ['b', 'web--a'],
      ['b-sidecar-proxy', 'web'],
      ['platform', 'web--b'],
    ]) {
      expect((await mesh.tryLogin(namespace, account)).status, `${namespace}/${account}`).toBe(403);
    }

    // Whoever may edit a pod can change its record, also after it has been registered under its own name.
    const forger = await mesh.runPod('b', 'billing');
    const record = forger.metadata.annotations['consul-injector/record'].replaceAll('billing--b', 'billing');
    await mesh.annotate('b', `pods/${forger.metadata.name}`, { 'consul-injector/record': record });
    expect((await mesh.eventIn('b', 'RegistrationRefused')).message).toContain('belongs to namespace platform');
    expect([await mesh.answering('billing'), await mesh.logsInAs('b', 'billing')]).toEqual([[], false]);

    expect(await mesh.answering('shop')).toEqual(['b']);
    await mesh.removePod(flat);
    await untilLogin(false, 'b', 'shop');
  });

  it('leaves no role behind when the ACLs are removed', async () => {
    await mesh.installation.stopReplicas();
    expect(await mesh.consul.ok('GET', '/v1/acl/roles')).not.toEqual([]);
    await converge('--remove');
    expect(await mesh.consul.ok('GET', '/v1/acl/roles')).toEqual([]);
  });
});
