import { expect } from 'vitest';
import { aclInit } from '../../../src/cli/commands/acl-init.ts';
import type { Command } from '../../../src/cli/command.ts';
import { defaultAuthMethod } from '../../../src/mesh/catalog/names.ts';
import { CONFIG_GROUP } from '../../../src/mesh/config-entries/kinds.ts';
import { conditionOf, installCrds, resourcePath } from '../../support/config-entries.ts';
import { startConsul } from '../../support/consul.ts';
import { startControlPlane } from '../../support/control-plane.ts';
import { eventually } from '../../support/eventually.ts';
import { runInProcess } from '../../support/in-process.ts';
import { podWith, serviceNamed } from '../../support/injection.ts';
import { installChart, localCommandLine } from '../../support/installation.ts';

export type Tenants = Awaited<ReturnType<typeof startTenants>>;
export type Tenant = Awaited<ReturnType<Tenants['tenant']>>;

export const soon = <T>(check: () => T | Promise<T>) => eventually(check, { timeout: 40_000, interval: 100 });

/** The chart with ACLs and catalog sync, its ACL Job run, and one `serve`. No kubelet runs, so tests write pods' status. */
export async function startTenants(values: Record<string, any>) {
  const [cp, consul] = await Promise.all([
    startControlPlane({ controllers: ['serviceaccount-token', 'clusterrole-aggregation'] }),
    startConsul({ acls: true }),
  ]);
  const acls = { enabled: true, init: { expectServers: 1, serverTokens: false, authMethodHost: cp.url } };
  const baseValues = { acls, syncCatalog: { enabled: true } };
  const stopServers = () => Promise.all([cp.stop(), consul.stop()]);
  const installation = await install().catch(async (error) => {
    await stopServers();
    throw error;
  });
  let podCount = 0;

  async function install() {
    await installCrds(cp);
    await cp.ok('POST', '/api/v1/nodes', { metadata: { name: 'node-a' } });
    const made = await installChart(cp, {
      values: { ...baseValues, ...values },
      consul: { url: consul.url },
      replicas: 0,
    });
    const job = await localCommandLine(cp, made.namespace, made.chart().find('Job').spec.template.spec);
    const setUp = await runInProcess(aclInit, job.args.slice(1), { ...job.env, CONSUL_HTTP_TOKEN: consul.token });
    expect(setUp).toMatchObject({ status: 0, stderr: '' });
    await made.startReplica();
    await made.answering();
    return made;
  }

  /** Someone with the role `admin` in a new namespace, and the right to write our resources there. */
  async function tenant(namespace: string) {
    await cp.createNamespace(namespace);
    const token = await cp.accountToken(namespace, 'tenant');
    await cp.grant(namespace, 'tenant', [{ apiGroups: [CONFIG_GROUP], resources: ['*'], verbs: ['*'] }], namespace);
    await cp.ok('POST', `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace}/rolebindings`, {
      metadata: { name: 'admin' },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'admin' },
      subjects: [{ kind: 'ServiceAccount', namespace, name: 'tenant' }],
    });
    const base = `/api/v1/namespaces/${namespace}`;
    const ok = (method: string, path: string, body?: unknown) => cp.ok(method, base + path, body, { token });
    const request = (method: string, path: string, body?: unknown) => cp.request(method, base + path, body, { token });
    await soon(() => ok('GET', '/secrets'));

    async function addAccount(name: string, annotations?: Record<string, string>) {
      expect([201, 409]).toContain(
        (await request('POST', '/serviceaccounts', { metadata: { name, annotations } })).status,
      );
    }
    /** Gives the API server's answer. */
    async function tryPod(name: string, account: string, annotations: Record<string, string> = {}) {
      await addAccount(account);
      const spec = { serviceAccountName: account, nodeName: 'node-a' };
      return (await request('POST', '/pods', podWith(annotations, spec, { name, labels: { app: account } }))).body;
    }
    /** Does the kubelet's part. */
    async function start(name: string) {
      const { spec } = await ok('GET', `/pods/${name}`);
      const ready = ({ name: container, image }) => ({
        name: container,
        image,
        imageID: '',
        restartCount: 0,
        ready: true,
      });
      await cp.ok('PATCH', `${base}/pods/${name}/status`, {
        status: {
          phase: 'Running',
          hostIP: '192.0.2.1',
          podIP: `10.244.0.${++podCount}`,
          conditions: ['ContainersReady', 'Ready'].map((type) => ({ type, status: 'True' })),
          initContainerStatuses: spec.initContainers?.map(ready),
        },
      });
    }
    const tryApply = async (object, query = '') => {
      const path = `${resourcePath(object, namespace)}?fieldManager=tenant&force=true${query}`;
      return (await cp.request('PATCH', path, object, { token, contentType: 'application/apply-patch+yaml' })).body;
    };
    const synced = (object) =>
      soon(async () => {
        const condition = conditionOf(await cp.ok('GET', resourcePath(object, namespace)));
        expect(condition, condition?.message).toMatchObject({ status: 'True' });
      });
    return {
      namespace,
      token,
      ok,
      request,
      addAccount,
      tryPod,
      start,
      tryApply,
      synced,
      /** A Service, an account and a ready pod, all of this name. */
      async run(name: string, annotations: Record<string, string> = {}) {
        await request('POST', '/services', serviceNamed(name, { selector: { app: name } }));
        const pod = await tryPod(name, name, annotations);
        expect(pod.message).toBeUndefined();
        await start(name);
        return pod;
      },
      async apply(object) {
        expect((await tryApply(object)).message).toBeUndefined();
        await synced(object);
      },
      /** Logs in to Consul with a token of one of the tenant's accounts. Undefined if Consul refuses. */
      async logIn(account: string): Promise<string | undefined> {
        const { status } = await ok('POST', `/serviceaccounts/${account}/token`, { spec: {} });
        const login = { AuthMethod: defaultAuthMethod(cp.clusterId), BearerToken: status.token };
        return (await consul.request('POST', '/v1/acl/login', login, { token: '' })).body.SecretID;
      },
      async events(name: string): Promise<string> {
        const { items } = await ok('GET', `/events?fieldSelector=involvedObject.name=${name}`);
        return items.map(({ type, reason, message }) => `${type} ${reason}: ${message}`).join('\n');
      },
    };
  }

  return {
    cp,
    consul,
    installation,
    tenant,
    /** Where each instance of a name in Consul comes from, as `NAMESPACE/POD` or `NAMESPACE/SERVICE`. */
    async instancesOf(name: string): Promise<string[]> {
      const instances = await consul.ok('GET', `/v1/catalog/service/${name}`);
      const sources = instances.map(({ Node, ServiceMeta: meta }) => {
        const namespace = meta?.['k8s-namespace'] ?? meta?.['external-k8s-ns'];
        return namespace ? `${namespace}/${meta['pod-name'] ?? meta['external-k8s-service']}` : Node;
      });
      return sources.sort();
    },
    /** Whether the token may write this name, which is what a proxy needs. No token is the anonymous one. */
    async mayBe(token: string | undefined, name: string): Promise<boolean> {
      const access = { Resource: 'service', Segment: name, Access: 'write' };
      const [{ Allow }] = await consul.ok('POST', '/v1/internal/acl/authorize', [access], { token: token ?? '' });
      return Allow;
    },
    async isAllowed(source: string, destination: string): Promise<boolean> {
      const query = new URLSearchParams({ source, destination }).toString();
      return (await consul.ok('GET', `/v1/connect/intentions/check?${query}`)).Allowed;
    },
    /** Runs a command as the cluster's administrator. */
    command: (command: Command, ...args: string[]) => runInProcess(command, [...args, `--kubeconfig=${cp.kubeconfig}`]),
    async upgrade(newValues: object) {
      await installation.stopReplicas();
      await installation.apply({ ...baseValues, ...newValues });
      await installation.startReplica();
      await installation.answering();
    },
    async stop() {
      await installation.stop();
      await stopServers();
    },
  };
}
