import { once } from 'node:events';
import { mkdir, mkdtemp, rename, writeFile } from 'node:fs/promises';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { collectionOf, commandLineOf, renderChart } from './chart.ts';
import { startServe } from './cli.ts';
import type { ControlPlane } from './control-plane.ts';
import { freePort } from './daemon.ts';
import { eventually } from './eventually.ts';

interface InstallationOptions {
  values?: Record<string, any>;
  release?: string;
  namespace?: string;
  /** How many `serve` processes to start. */
  replicas?: number;
  /** Left out, the injector is given a closed port. Its token is used when `values` turn ACLs on. */
  consul?: { url: string; token?: string; caPem?: string };
  /** A namespace whose pods reach the webhook, if `values` leave out the installation's own. */
  probeNamespace?: string;
}

export type Installation = Awaited<ReturnType<typeof installChart>>;
export type Replica = Awaited<ReturnType<typeof startServe>>;

/** Stands where the Service would: each new connection goes to the next of `ports`. */
async function startBalancer() {
  const ports = new Set<number>();
  const sockets = new Set<Socket>();
  let turn = 0;
  const server = createServer({ noDelay: true }, (client) => {
    if (ports.size === 0) return client.destroy();
    const replica = connect({ host: '127.0.0.1', port: [...ports][turn++ % ports.size], noDelay: true });
    for (const [from, to] of [
      [client, replica],
      [replica, client],
    ]) {
      sockets.add(from);
      from.on('error', () => to.destroy()).on('close', () => sockets.delete(from));
      from.pipe(to);
    }
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const close = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  return { ports, close, url: `https://127.0.0.1:${(server.address() as AddressInfo).port}/mutate` };
}

/** Writes a pod's Secret volumes into folders under `root`, as a kubelet would. */
async function projectVolumes(cp: ControlPlane, namespace: string, pod: any, root: string) {
  for (const { name, mountPath } of pod.containers[0].volumeMounts ?? []) {
    const { secretName, items } = pod.volumes.find((volume) => volume.name === name).secret;
    const { data = {} } = (await cp.request('GET', `/api/v1/namespaces/${namespace}/secrets/${secretName}`)).body;
    await mkdir(join(root, mountPath), { recursive: true });
    for (const { key, path } of items ?? Object.keys(data).map((stored) => ({ key: stored, path: stored }))) {
      if (data[key] === undefined) continue;
      await writeFile(join(root, 'draft'), Buffer.from(data[key], 'base64'));
      await rename(join(root, 'draft'), join(root, mountPath, path));
    }
  }
}

/** The command line of a pod's container, to run on this machine under the pod's service account. */
export async function localCommandLine(cp: ControlPlane, namespace: string, pod: any) {
  const root = await mkdtemp(join(cp.dir, 'pod-'));
  const syncVolumes = () => projectVolumes(cp, namespace, pod, root);
  await syncVolumes();
  const mounts: string[] = (pod.containers[0].volumeMounts ?? []).map(({ mountPath }) => mountPath);
  const relocate = (path: string) => (mounts.some((mount) => `${path}/`.startsWith(`${mount}/`)) ? root + path : path);
  const { args, env } = commandLineOf(pod.containers[0]);
  return {
    args: [
      ...args.filter((arg) => !/^--(ops-)?listen=/.test(arg)).map((arg) => arg.replace(/(?<==)\/.*/, relocate)),
      `--kubeconfig=${await cp.kubeconfigFor(namespace, pod.serviceAccountName)}`,
    ],
    env: Object.fromEntries(Object.entries(env).map(([name, value]) => [name, relocate(value)])),
    syncVolumes,
  };
}

/**
 * Applies the rendered chart, its webhooks pointed at a loopback URL, and runs `serve` with the
 * chart's own arguments under the chart's service account. No pod runs, so neither does the ACL Job. It resolves
 * once the API server gets answers from the webhook, which it learns by dry runs that show in the metrics.
 */
export async function installChart(cp: ControlPlane, options: InstallationOptions = {}) {
  const { release = 'consul-injector', namespace = 'consul-injector', consul, probeNamespace = namespace } = options;
  const secrets = `/api/v1/namespaces/${namespace}/secrets`;
  const address = consul?.url ?? `http://127.0.0.1:${await freePort()}`;
  const caSecret = { secretName: `${release}-consul-ca`, namespace: options.values?.consul?.caCert?.namespace };
  const caCert: Partial<typeof caSecret> = address.startsWith('https:') && consul?.caPem ? caSecret : {};
  const balancer = await startBalancer();
  const replicas: Replica[] = [];
  let chart: Awaited<ReturnType<typeof renderChart>>;

  /** Renders and applies the chart again. Replicas that start afterwards get the new arguments. */
  async function apply(values = options.values ?? {}) {
    if (values.devConsul?.enabled) throw new Error('no pod runs here; start a Consul and pass it as `consul`');
    const local = { ...values, consul: { ...values.consul, addresses: [address], caCert } };
    chart = await renderChart(local, { release, namespace });
    for (const { clientConfig } of chart.find('MutatingWebhookConfiguration').webhooks) {
      Object.assign(clientConfig, { service: undefined, url: balancer.url });
    }
    for (const { clientConfig } of chart.find('ValidatingWebhookConfiguration')?.webhooks ?? []) {
      Object.assign(clientConfig, { service: undefined, url: new URL(clientConfig.service.path, balancer.url).href });
    }
    // Server-side, as `kubectl apply` spends seconds of CPU on the API's schema.
    for (const object of chart.objects) {
      const path = `${collectionOf(object)}/${object.metadata.name}?fieldManager=chart&force=true&fieldValidation=Strict`;
      await cp.ok('PATCH', path, object, { contentType: 'application/apply-patch+yaml' });
    }
  }

  /** It gets connections once it is ready, and none from the moment that it is told to stop. */
  async function startReplica(extraArgs: string[] = []) {
    const { args, env, syncVolumes } = await localCommandLine(
      cp,
      namespace,
      chart.find('Deployment').spec.template.spec,
    );
    const serve = await startServe([...args.slice(1), ...extraArgs], { env, cwd: cp.dir });
    const port = Number(new URL(serve.url).port);
    const stop: Replica['stop'] = (signal) => {
      balancer.ports.delete(port);
      if (replicas.includes(replica)) replicas.splice(replicas.indexOf(replica), 1);
      return serve.stop(signal);
    };
    const replica = { ...serve, stop, syncVolumes };
    replicas.push(replica);
    await eventually(async () => {
      const answer = await fetch(new URL('/readyz', serve.opsUrl));
      if (!answer.ok) throw new Error(`serve is not ready: ${await answer.text()}\n${serve.output.stdout}`);
    });
    balancer.ports.add(port);
    return replica;
  }

  const answering = () =>
    eventually(async () => {
      const { body } = await cp.request('POST', `/api/v1/namespaces/${probeNamespace}/pods?dryRun=All`, {
        metadata: { name: 'probe', annotations: { 'consul.hashicorp.com/connect-inject': 'not a boolean' } },
        spec: { containers: [{ name: 'app', image: 'app' }] },
      });
      if (body.code !== 400) throw new Error(`no answer from the webhook: ${body.message}`);
    });

  const stopReplicas = () => Promise.all(replicas.slice().map((replica) => replica.stop()));
  const stop = () => stopReplicas().finally(balancer.close);

  try {
    await cp.createNamespace(namespace);
    if (caCert.secretName) {
      await cp.ok('POST', `/api/v1/namespaces/${caCert.namespace ?? namespace}/secrets`, {
        metadata: { name: caCert.secretName },
        stringData: { 'tls.crt': consul.caPem },
      });
    }
    await apply();
    const name: string = chart.find('Deployment').metadata.name;
    if (consul?.token && chart.find('Secret', `${name}-acl-token`)) {
      await cp.ok('PATCH', `${secrets}/${name}-acl-token`, { stringData: { token: consul.token } });
    }
    await Promise.all(Array.from({ length: options.replicas ?? 1 }, () => startReplica()));
    if (replicas.length > 0) await answering();
    return {
      name,
      namespace,
      url: balancer.url,
      webhookPath: `/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/${name}`,
      /** Those that are running. */
      replicas,
      chart: () => chart,
      apply,
      startReplica,
      answering,
      stopReplicas,
      stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}
