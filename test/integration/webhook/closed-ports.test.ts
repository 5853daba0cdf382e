import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { explain } from '../../../src/cli/commands/explain.ts';
import { installCrds, resource } from '../../support/config-entries.ts';
import { type Consul, startConsul } from '../../support/consul.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { eventually } from '../../support/eventually.ts';
import { runInProcess } from '../../support/in-process.ts';
import { podWith, serviceNamed } from '../../support/injection.ts';
import { type Installation, installChart } from '../../support/installation.ts';
import { examine, findingsOf } from '../doctor/fixture.ts';

let cp: ControlPlane;
let consul: Consul;
let installation: Installation;

beforeAll(async () => {
  [cp, consul] = await Promise.all([startControlPlane({ controllers: ['deployment', 'replicaset'] }), startConsul()]);
  await installCrds(cp);
  installation = await installChart(cp, { consul });
});
afterAll(async () => {
  await installation?.stop();
  await Promise.all([cp?.stop(), consul?.stop()]);
});

/** A namespace for one workload, with what `kubectl apply`, `explain` and `doctor` each say of it. */
async function workspace(app: string) {
  const namespace = await cp.createNamespace();
  await cp.createAccount(namespace, 'web');
  const kubeconfig = `--kubeconfig=${cp.kubeconfig}`;

  /** On the server's side, since kubectl itself sends nothing for an object that has not changed. */
  async function apply(items: object[], ...options: string[]) {
    const list = { apiVersion: 'v1', kind: 'List', items };
    const { status, stderr } = await cp.kubectl(
      ['apply', `--namespace=${namespace}`, '--filename=-', '--server-side', ...options],
      list,
    );
    expect(status, stderr).toBe(0);
    return stderr;
  }

  /** Waits until all three name just these ways in. `items` are applied as a dry run. */
  const untilAllName = (items: object[], ...causes: string[]) =>
    eventually(async () => {
      const expected = causes.map((cause) => expect.stringContaining(cause));
      expect((await apply(items, '--dry-run=server')).split('\n').filter(Boolean), 'apply').toEqual(expected);
      const args = [kubeconfig, `--namespace=${namespace}`, '--output=json', `deployment/${app}`];
      const [{ warnings }] = JSON.parse((await runInProcess(explain, args, {})).stdout);
      expect(
        warnings.map(({ message }) => message),
        'explain',
      ).toEqual(expected);
      const findings = findingsOf((await examine([kubeconfig, '--check=closed-ports']))['closed-ports']);
      const subject = `deployment/${app} in namespace ${namespace}:`;
      expect(
        findings.filter((finding) => finding.includes(subject)),
        'doctor',
      ).toEqual(expected);
    });

  function deployment(annotations = {}, hostPort?: number) {
    const { metadata, spec } = podWith(annotations);
    spec.containers[0].ports[0].hostPort = hostPort;
    const template = { metadata: { labels: { app }, annotations: metadata.annotations }, spec };
    return {
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { name: app },
      spec: { replicas: 2, strategy: { type: 'Recreate' }, selector: { matchLabels: { app } }, template },
    };
  }

  const service = (spec = {}) => serviceNamed(app, { selector: { app }, ...spec });
  return { apply, untilAllName, deployment, service };
}

const policy = (...ports: number[]) => ({
  apiVersion: 'networking.k8s.io/v1',
  kind: 'NetworkPolicy',
  metadata: { name: 'guard' },
  spec: { podSelector: {}, ingress: [{ from: [{ podSelector: {} }], ports: ports.map((port) => ({ port })) }] },
});

describe('apply, explain and doctor', () => {
  it('name a LoadBalancer, whichever is applied last, until its port is excluded', async () => {
    const { apply, untilAllName, deployment, service } = await workspace('front');
    const [balancer, cause] = [service({ type: 'LoadBalancer' }), 'LoadBalancer Service front leads to port 8080'];
    expect(await apply([deployment(), balancer])).toContain(`Warning: Deployment/front: ${cause}`);
    await untilAllName([balancer], cause);
    await untilAllName([deployment()], cause);
    await apply([deployment({ 'transparent-proxy-exclude-inbound-ports': '8080' })]);
    await untilAllName([balancer]);
  });

  it('name a hostPort and a scrape port, until metrics are merged', async () => {
    const { apply, untilAllName, deployment, service } = await workspace('meter');
    const scraped = { 'prometheus.io/scrape': 'true', 'prometheus.io/port': '9102' };
    await apply([service(), deployment(scraped, 80)]);
    await untilAllName([deployment(scraped, 80)], 'hostPort 80 leads to port 8080', 'send scrapes to port 9102');
    const merged = deployment({ ...scraped, 'enable-metrics': 'true', 'enable-metrics-merging': 'true' });
    await apply([merged]);
    await untilAllName([merged]);
  });

  it("name a NetworkPolicy, whichever is applied last, until it has the proxy's port", async () => {
    const { apply, untilAllName, deployment, service } = await workspace('vault');
    const cause = 'NetworkPolicy guard admits ingress to port 8080';
    expect(await apply([policy(8080), deployment(), service()])).toContain(cause);
    await untilAllName([policy(8080)], cause);
    await untilAllName([deployment()], cause);
    expect(await apply([policy(8080, 20000)])).toBe('');
    await untilAllName([deployment()]);
  });

  it('do not name a port that a ServiceDefaults exposes', async () => {
    const { apply, untilAllName, deployment, service } = await workspace('gauge');
    const scraped = deployment({ 'prometheus.io/port': '21500' });
    await apply([service(), scraped]);
    await untilAllName([scraped], 'send scrapes to port 21500');
    const paths = [{ path: '/metrics', listenerPort: 21500, localPathPort: 8080 }];
    await apply([resource('ServiceDefaults', 'gauge', { expose: { paths } })]);
    await untilAllName([scraped]);
  });
});
