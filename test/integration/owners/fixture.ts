import { expect } from 'vitest';
import { aclInit } from '../../../src/cli/commands/acl-init.ts';
import { defaultAuthMethod } from '../../../src/mesh/catalog/names.ts';
import { configMapNameOf } from '../../../src/mesh/routing/stored-route.ts';
import { startConsul } from '../../support/consul.ts';
import { startControlPlane } from '../../support/control-plane.ts';
import { eventually } from '../../support/eventually.ts';
import { runInProcess } from '../../support/in-process.ts';
import { podWith, serviceNamed } from '../../support/injection.ts';
import { installChart } from '../../support/installation.ts';

export type Mesh = Awaited<ReturnType<typeof startMesh>>;

/** The chart and `serve` on an API server and a Consul of their own. The test does what a kubelet would. */
export async function startMesh({ acls = true, sweepInterval = '1s' } = {}) {
  const [cp, consul] = await Promise.all([
    startControlPlane({ controllers: ['serviceaccount-token'] }),
    startConsul({ acls }),
  ]);
  const values = acls ? { acls: { enabled: true, init: { expectServers: 1 } } } : {};
  const installation = await installChart(cp, { values, consul, replicas: 0 });
  const authMethod = defaultAuthMethod(cp.clusterId);
  const home = (namespace: string) => `/api/v1/namespaces/${namespace}`;
  const podPath = ({ metadata }) => `${home(metadata.namespace)}/pods/${metadata.name}`;
  const routePath = (name: string) => `${home(installation.namespace)}/configmaps/${configMapNameOf(name)}`;
  const commandFlags = [
    `--kubeconfig=${cp.kubeconfig}`,
    `--namespace=${installation.namespace}`,
    `--consul-address=${consul.url}`,
  ];
  const env = { CONSUL_HTTP_TOKEN: consul.token };
  let pods = 0;

  const templateOf = (name: string) =>
    podWith({ 'connect-service': name }, { serviceAccountName: name }, { name: undefined, labels: { app: name } });

  /** Gives the API server's answer. */
  async function tryPod(namespace: string, name: string) {
    // A name in Consul may have capitals, and an object's may not.
    const account = name.toLowerCase();
    await cp.createAccount(namespace, account);
    const pod = templateOf(name);
    Object.assign(pod.metadata, { name: `${account}-${++pods}`, namespace });
    pod.spec.serviceAccountName = account;
    pod.spec.nodeName = 'node-a';
    return cp.request('POST', `${home(namespace)}/pods`, pod);
  }

  const reportReady = (pod) =>
    cp.ok('PATCH', `${podPath(pod)}/status`, {
      status: {
        phase: 'Running',
        hostIP: '192.0.2.1',
        podIP: `10.244.0.${++pods}`,
        conditions: [{ type: 'ContainersReady', status: 'True' }],
      },
    });

  const conditionOf = async (pod, type: string) =>
    (await cp.ok('GET', podPath(pod))).status.conditions?.find((each) => each.type === `consul-injector/${type}`);

  const tryLogin = async (namespace: string, account: string, Meta?: object) => {
    const body = { AuthMethod: authMethod, BearerToken: await cp.accountToken(namespace, account), Meta };
    return consul.request('POST', '/v1/acl/login', body, { token: '' });
  };

  /** Whether Consul would sign the name's certificate for the token. */
  const mayBe = async (token: string, name: string): Promise<boolean> => {
    const wanted = [{ Resource: 'service', Segment: name, Access: 'write' }];
    return (await consul.ok('POST', '/v1/internal/acl/authorize', wanted, { token }))[0].Allow;
  };

  return {
    cp,
    consul,
    installation,
    authMethod,
    commandFlags,
    env,
    home,
    podPath,
    routePath,
    templateOf,
    tryPod,
    reportReady,
    conditionOf,
    tryLogin,
    mayBe,
    /** Stops the replicas, and starts one with these flags. */
    async serve(...flags: string[]) {
      await installation.stopReplicas();
      await installation.startReplica([`--sweep-interval=${sweepInterval}`, ...flags]);
      await installation.answering();
    },
    async aclInit(...flags: string[]) {
      const args = [...commandFlags, '--expect-servers=1', '--server-tokens=false', '--timeout=50s', ...flags];
      return runInProcess(aclInit, args, env);
    },
    /** Gives the pod once it is registered and its gate is open. */
    async runPod(namespace: string, name: string) {
      const pod = await eventually(async () => {
        const { status, body } = await tryPod(namespace, name);
        if (status !== 201) throw new Error(body.message);
        return body;
      });
      await reportReady(pod);
      await eventually(async () => expect(await conditionOf(pod, 'registered')).toMatchObject({ status: 'True' }));
      return pod;
    },
    removePod: (pod) => cp.ok('DELETE', `${podPath(pod)}?gracePeriodSeconds=0`),
    createService: (namespace: string, name: string, app = name) =>
      cp.ok('POST', `${home(namespace)}/services`, serviceNamed(name, { selector: { app } })),
    annotate: (namespace: string, object: string, annotations: object) =>
      cp.ok('PATCH', `${home(namespace)}/${object}`, { metadata: { annotations } }),
    async routeOf(name: string) {
      const { status, body } = await cp.request('GET', routePath(name));
      return status === 404 ? undefined : JSON.parse(body.data.route);
    },
    /** Whether a login by hand gives the account the name. */
    async logsInAs(namespace: string, account: string, name = account) {
      const { status, body } = await tryLogin(namespace, account);
      return status === 200 && mayBe(body.SecretID, name);
    },
    /** The namespaces of the name's instances that take calls. */
    answering: async (name: string): Promise<string[]> =>
      (await consul.ok('GET', `/v1/health/service/${name}?passing`))
        .map(({ Service }) => Service.Meta['k8s-namespace'])
        .sort(),
    eventIn: (namespace: string, reason: string, aboutKind?: string) =>
      eventually(async () => {
        const about = aboutKind ? `,involvedObject.kind=${aboutKind}` : '';
        const { items } = await cp.ok('GET', `${home(namespace)}/events?fieldSelector=reason=${reason}${about}`);
        expect(items).not.toEqual([]);
        return items[0];
      }),
    async stop() {
      await installation.stop();
      await Promise.all([cp.stop(), consul.stop()]);
    },
  };
}
