import { afterAll, beforeAll, expect, it } from 'vitest';
import { OWN_POD_LABEL } from '../../../src/mesh/keys.ts';
import { type Consul, startConsul } from '../../support/consul.ts';
import { type ControlPlane, startControlPlane } from '../../support/control-plane.ts';
import { eventually } from '../../support/eventually.ts';
import { examine, findingsOf } from './fixture.ts';

let cluster: ControlPlane;
let consul: Consul;

beforeAll(async () => {
  // The API server wants to advertise an address of its Services' family. Nothing dials that address.
  const apiServerArgs = ['--service-cluster-ip-range=2001:db8:1::/112', '--advertise-address=2001:db8::1'];
  [cluster, consul] = await Promise.all([startControlPlane({ apiServerArgs }), startConsul()]);
  await eventually(() => cluster.ok('GET', '/api/v1/namespaces/default/services/kubernetes'));
});
afterAll(() => Promise.all([cluster?.stop(), consul?.stop()]));

/** Runs the check on an injector whose Deployment has these flags. */
async function check(...flags: string[]) {
  const namespace = await cluster.createNamespace();
  const labels = { [OWN_POD_LABEL]: 'true' };
  const containers = [
    { name: 'injector', image: 'injector', args: ['serve', `--consul-address=${consul.url}`, ...flags] },
  ];
  await cluster.ok('POST', `/apis/apps/v1/namespaces/${namespace}/deployments`, {
    metadata: { name: 'injector', labels },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } },
  });
  const report = await examine([
    `--kubeconfig=${cluster.kubeconfig}`,
    `--namespace=${namespace}`,
    '--check=dual-stack',
  ]);
  return report['dual-stack'];
}

it('an IPv6 cluster with default values fails, with the remedy', async () => {
  expect(await check()).toMatchObject({
    status: 'failed',
    findings: [
      {
        severity: 'error',
        message: expect.stringMatching(/Services have IPv6 addresses, but .* on 127\.0\.0\.1, so calls .* are refused/),
        remedy: expect.stringMatching(/1\.22 or later whose bind_addr is IPv6, set the chart's dualStack .* to true/),
      },
    ],
  });
});

it('it passes with a note where transparent proxy is not the default', async () => {
  expect(await check('--default-transparent-proxy=false')).toMatchObject({
    status: 'passed',
    findings: [{ severity: 'info' }],
  });
});

it('with dualStack, only the servers that bind IPv4 are left to mend', async () => {
  expect(findingsOf(await check('--dual-stack'))).toEqual([
    expect.stringMatching(/^error: pods expect their proxy on ::1/),
  ]);
});
