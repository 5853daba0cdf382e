import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { decodeJwt } from 'jose';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { createAuthority } from '../../support/authority.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import {
  aclInventory,
  aclState,
  BOOTSTRAP_SECRET,
  type Exchange,
  eventually,
  PATIENT,
  type Installation,
  install,
  interpose,
  TOKEN_SECRET,
  tokenWorks,
} from './fixture.ts';

const ANONYMOUS = '/v1/acl/token/00000000-0000-0000-0000-000000000002';

let cluster: ControlPlane;
let method: string;

beforeAll(async () => {
  cluster = await startControlPlane({ controllers: ['serviceaccount-token'] });
  method = `consul-injector-${cluster.clusterId.slice(0, 8)}`;
});
afterAll(() => cluster?.stop());

/** With the role that the injector would make for the name's owner. */
const logIn = async ({ consul, namespace, admin }: Installation, account: string) => {
  await admin('PUT', '/v1/acl/role', {
    Name: `${method}_${namespace}_${account}`,
    Description: `Managed by consul-injector for cluster ${cluster.clusterId}`,
  });
  const body = { AuthMethod: method, BearerToken: await cluster.accountToken(namespace, account) };
  return consul.request('POST', '/v1/acl/login', body, { token: '' });
};

const completeInventory = () => ({
  tokens: [
    expect.stringMatching(/^Agent token of server-0 in dc1\..*: consul-injector-agent-server-0-\w{8}$/),
    expect.stringMatching(new RegExp(`^Anonymous Token: ${method}-dns$`, 'i')),
    expect.stringMatching(/^Bootstrap Token.*: global-management$/),
    expect.stringMatching(new RegExp(`^Registers pods.*: ${method}-controller$`)),
  ],
  policies: expect.toSatisfy((names: string[]) => names.filter((name) => name.startsWith('consul-inj')).length === 3),
  methods: [method],
  rules: [[method, 'serviceaccount.name!=default', `${method}_\${serviceaccount.namespace}_\${serviceaccount.name}`]],
});

describe.concurrent('acl-init for a mesh', PATIENT, () => {
  it('takes a new Consul with TLS to where pods log in, and a second run changes nothing', async (test) => {
    const mesh = await install(cluster, test, { tls: true });
    const { stdout: output, ...end } = await mesh.start(['--anonymous-dns']).done;
    expect(end).toEqual({ status: 0, stderr: '' });
    const injectorToken = (await mesh.secret(TOKEN_SECRET)).values.token;
    expect(await aclInventory(mesh)).toEqual(completeInventory());
    expect(output).toContain(`${method} has Kubernetes review logins`);
    const { Config } = await mesh.admin('GET', `/v1/acl/auth-method/${method}`);
    expect(decodeJwt(Config.ServiceAccountJWT)).not.toHaveProperty('exp');
    for (const secret of [injectorToken, await mesh.bootstrapToken(), Config.ServiceAccountJWT]) {
      expect(output).not.toContain(secret);
    }

    const everything = async () => [await aclState(mesh), (await cluster.ok('GET', mesh.secrets)).items];
    const before = await everything();
    expect(await mesh.converge(['--anonymous-dns'])).not.toMatch(/^(created|updated|removed|warning)/m);
    expect(await everything()).toEqual(before);

    expect((await logIn(mesh, 'web')).body.Roles).toHaveLength(1);
    expect((await logIn(mesh, 'default')).status).toBe(403);
    const as = async (token: string, verb: string, path: string, body?: unknown) =>
      (await mesh.consul.request(verb, path, body, { token })).status;
    const entry = { Node: 'n', Address: '127.0.0.9', Service: { Service: 'web' } };
    expect(await as(injectorToken, 'PUT', '/v1/catalog/register', entry)).toBe(200);
    expect(await as(injectorToken, 'PUT', '/v1/kv/key', 'value')).toBe(403);
    expect(await as(injectorToken, 'PUT', '/v1/agent/reload')).toBe(403);
    expect(await mesh.consul.ok('GET', '/v1/catalog/service/web', undefined, { token: '' })).toHaveLength(1);

    // The policy of release 0.1.0 may not write intentions. A run brings it up to date, for the same token.
    const { ID, Name } = (await mesh.admin('GET', '/v1/acl/policies')).find((each) =>
      each.Name.endsWith('-controller'),
    );
    await mesh.admin('PUT', `/v1/acl/policy/${ID}`, {
      Name,
      Description: `Registers pods and deletes their tokens. Managed by consul-injector for cluster ${cluster.clusterId}`,
      Rules:
        'acl = "write"\nmesh = "write"\nnode_prefix "" { policy = "write" }\nservice_prefix "" { policy = "write" }\n',
    });
    const intention = { SourceName: 'web', DestinationName: 'db', SourceType: 'consul', Action: 'allow' };
    expect(await as(injectorToken, 'POST', '/v1/connect/intentions', intention)).toBe(403);
    expect(await mesh.converge(['--anonymous-dns'])).toMatch(/^updated +policy .*-controller$/m);
    expect(await as(injectorToken, 'POST', '/v1/connect/intentions', intention)).toBe(200);
  });

  it('reaches the same state when it is killed after each of its writes', async (test) => {
    const mesh = await install(cluster, test);
    const survived = new Set<string>();
    let running: ReturnType<typeof mesh.start>;
    const killAfterNewWrite = async ({ method: verb, path, body, forward }: Exchange) => {
      const answer = await forward();
      const write = `${verb} ${path} ${body}`;
      const fatal = path.endsWith('/bootstrap') && !mesh.consul.atLeast(1, 15);
      if (verb === 'GET' || path.includes('dryRun') || answer.status >= 300 || survived.has(write) || fatal)
        return answer;
      survived.add(write);
      await running.stop('SIGKILL');
      return undefined;
    };
    const url = await interpose(test, mesh.consul, killAfterNewWrite);
    const apiServer = await interpose(test, cluster, killAfterNewWrite);
    const kubeconfig = await cluster.kubeconfigWith(cluster.token, mesh.namespace, apiServer);
    let result;
    do {
      running = mesh.start(['--anonymous-dns', `--auth-method-host=${cluster.url}`], { url, kubeconfig });
      result = await running.done;
    } while (result.status === null);

    expect(result).toMatchObject({ status: 0, stderr: '' });
    expect(survived.size).toBeGreaterThanOrEqual(17);
    expect(await aclInventory(mesh)).toEqual(completeInventory());
    expect(await tokenWorks(mesh.consul, (await mesh.secret(TOKEN_SECRET)).values.token)).toBe(true);
  });

  it('makes everything once when two runs make each call at the same moment', async (test) => {
    const mesh = await install(cluster, test);
    // Each write to Consul waits for the other run's, unless that run has found the work done and moved on.
    const waiting = new Map<string, () => void>();
    const url = await interpose(test, mesh.consul, async ({ method: verb, path, forward }) => {
      if (verb === 'GET') return forward();
      const alone = !waiting.has(path) && waiting.size === 0 && runs.every(({ child }) => child.exitCode === null);
      if (alone) await new Promise<void>((resolve) => waiting.set(path, resolve));
      else release();
      return forward();
    });
    const release = () => {
      for (const resolve of waiting.values()) resolve();
      waiting.clear();
    };
    const runs = [1, 2].map(() => mesh.start(['--anonymous-dns'], { url }));
    const results = await Promise.all(runs.map(({ done }) => done.finally(release)));

    expect(results.map(({ status, stderr }) => [status, stderr])).toEqual([
      [0, ''],
      [0, ''],
    ]);
    expect(await aclInventory(mesh)).toEqual(completeInventory());
    expect(await tokenWorks(mesh.consul, (await mesh.secret(TOKEN_SECRET)).values.token)).toBe(true);
  });

  it('leaves alone what others made, when it sets up and when it removes', async (test) => {
    const mesh = await install(cluster, test, { acls: true });
    await mesh.putSecret(BOOTSTRAP_SECRET, { token: mesh.consul.token });
    await mesh.consul.addAuthMethod(cluster, 'consul-k8s-auth-method');
    const other = '11111111-2222-3333-4444-555555555555';
    await mesh.consul.addAuthMethod(cluster, 'consul-injector-11111111');
    const Description = `Managed by consul-injector for cluster ${other}`;
    const otherMethod = await mesh.admin('GET', '/v1/acl/auth-method/consul-injector-11111111');
    await mesh.admin('PUT', '/v1/acl/auth-method/consul-injector-11111111', { ...otherMethod, Description });
    const policy = await mesh.admin('PUT', '/v1/acl/policy', {
      Name: 'kv',
      Rules: 'key_prefix "" { policy = "read" }',
    });
    const own = { Policies: [{ ID: policy.ID, Name: 'kv' }], ServiceIdentities: [{ ServiceName: 'status' }] };
    await mesh.admin('PUT', ANONYMOUS, { ...own, Description: 'Anonymous Token' });
    const [before, inventory] = [await aclState(mesh), await aclInventory(mesh)];

    await mesh.converge(['--anonymous-dns', '--server-tokens=false']);
    expect(await mesh.admin('GET', ANONYMOUS)).toMatchObject({
      ...own,
      Policies: [...own.Policies, { Name: `${method}-dns` }],
    });
    expect((await logIn(mesh, 'web')).status).toBe(200);
    expect(await mesh.converge(['--server-tokens=false', '--acl-auth-method=consul-k8s-auth-method'])).toContain(
      'was not made by consul-injector for this cluster, so it is left as it is',
    );
    await mesh.converge(['--remove']);

    expect(await aclInventory(mesh)).toEqual(inventory);
    expect(await aclState(mesh)).toMatchObject({ ...before, tokens: expect.anything() });
    expect((await cluster.ok('GET', mesh.secrets)).items.map(({ metadata }) => metadata.name)).toEqual([
      BOOTSTRAP_SECRET,
    ]);
    expect(await mesh.converge(['--remove'])).not.toContain('removed');
  });

  it("mends a changed policy, rule and method and a deleted token, and on removal keeps the servers' tokens", async (test) => {
    const mesh = await install(cluster, test);
    await mesh.converge(['--anonymous-dns']);
    const { tokens, policies, rules } = await aclState(mesh);
    const policy = policies.find(({ Name }) => Name === `${method}-controller`);
    await mesh.admin('PUT', `/v1/acl/policy/${policy.ID}`, { ...policy, Rules: 'operator = "read"' });
    await mesh.admin('PUT', `/v1/acl/binding-rule/${rules[0].ID}`, { ...rules[0], BindName: 'other' });
    await mesh.admin('DELETE', `/v1/acl/token/${tokens.find((t) => t.Policies?.[0].ID === policy.ID).AccessorID}`);
    await cluster.ok('DELETE', `${mesh.secrets}/consul-injector-auth-method`);

    await mesh.converge();
    expect(await aclInventory(mesh)).toEqual(completeInventory());
    expect(await tokenWorks(mesh.consul, (await mesh.secret(TOKEN_SECRET)).values.token)).toBe(true);
    expect((await logIn(mesh, 'web')).body.Roles).toHaveLength(1);

    await mesh.converge(['--remove']);
    const [agent, , bootstrap] = completeInventory().tokens;
    expect(await aclInventory(mesh)).toMatchObject({
      tokens: [agent, expect.stringMatching(/^Anonymous Token: (undefined)?$/i), bootstrap],
      methods: [],
    });
  });

  it("keeps the auth method's CA until its address changes", async (test) => {
    const mesh = await install(cluster, test, { acls: true });
    const env = { CONSUL_HTTP_TOKEN: mesh.consul.token };
    const caFile = join(mesh.consul.dir, 'api-ca.pem');
    await writeFile(caFile, `${cluster.caPem.trim()}\n${(await createAuthority()).caPem}`);
    const certificatesAfter = async (host: string, ...args: string[]) => {
      await mesh.converge(['--server-tokens=false', `--auth-method-host=${host}`, ...args], { env });
      return (await mesh.admin('GET', `/v1/acl/auth-method/${method}`)).Config.CACert.match(/BEGIN/g).length;
    };
    const given = await certificatesAfter(cluster.url, `--auth-method-ca-file=${caFile}`);
    expect(await certificatesAfter(cluster.url)).toBe(given);
    expect(await certificatesAfter(`${cluster.url}/`)).toBe(given - 1);
  });

  it('sets up the mesh while a server is dead or gone from Raft, and then fails for that server', async (test) => {
    const mesh = await install(cluster, test, { servers: 3, config: { autopilot: { cleanup_dead_servers: false } } });
    await mesh.converge(['--mesh=false', '--server-tokens=false']);
    await mesh.consul.servers[2].stop('SIGKILL');
    for (const [args, missing] of [
      [[], /agent tokens: .*server-2: /],
      [['--expect-servers=4'], /agent tokens: .*Raft has only 3 of 4 servers/],
      [['--expect-servers=4', '--server-tokens=false'], /for a leader and 4 Consul server/],
    ] as const) {
      const run = mesh.start([...args]);
      await eventually(() => expect(run.output.stdout.split('review logins')[1]).toMatch(missing));
      expect(await run.stop()).toMatchObject({ status: 1, stderr: expect.stringMatching(missing) });
    }
    expect((await logIn(mesh, 'web')).body.Roles).toHaveLength(1);
  });

  it('refuses what would break the mesh later, and says why', async (test) => {
    const mesh = await install(cluster, test, { acls: true });
    const env = { CONSUL_HTTP_TOKEN: mesh.consul.token };
    await mesh.putSecret('expiring', { token: await cluster.accountToken(mesh.namespace, 'short-lived') });
    expect(await mesh.run(['--server-tokens=false', '--reviewer-secret=expiring'], { env })).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('expires, and Consul never renews it'),
    });

    const unreachable = mesh.start(['--server-tokens=false', '--auth-method-host=https://127.0.0.1:1'], { env });
    await eventually(() => expect(unreachable.output.stdout).toMatch(/connection refused; check --auth-method-host/));
    expect((await unreachable.stop()).stderr).toContain('stopped by SIGTERM while waiting for a trial login');

    await mesh.admin('PUT', '/v1/acl/policy', { Name: `${method}-dns`, Rules: 'operator = "read"' });
    expect((await mesh.run(['--server-tokens=false', '--anonymous-dns'], { env })).stderr).toContain(
      `policy ${method}-dns exists, but consul-injector did not make it`,
    );
    expect(await mesh.secret(BOOTSTRAP_SECRET)).toBeUndefined();
  });
});
