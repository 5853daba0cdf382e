import { readFile } from 'node:fs/promises';
import { cluster, test } from './harness/fixtures.ts';
import { RELEASE, RELEASE_NAMESPACE } from './harness/installation.ts';

const kubectl = (...args: string[]) => cluster.kubectl([`--namespace=${RELEASE_NAMESPACE}`, ...args]);

// The harness runs `helm install` on an empty cluster and sets up nothing in Consul.
test.concurrent("the chart's Job alone gives Consul its ACLs", async ({ consul, expect }) => {
  const { DebugConfig } = await consul.ok('GET', '/v1/agent/self');
  expect(DebugConfig.ACLResolverSettings?.ACLDefaultPolicy ?? DebugConfig.ACLDefaultPolicy).toBe('deny');
  const { metadata } = await cluster.ok('GET', '/api/v1/namespaces/kube-system');
  expect(await consul.ok('GET', '/v1/acl/auth-methods')).toContainEqual(
    expect.objectContaining({ Name: `consul-injector-${metadata.uid.slice(0, 8)}`, Type: 'kubernetes' }),
  );

  const log = await kubectl('logs', `statefulset/${RELEASE}-consul`);
  const tokenGivenAt = log.lastIndexOf("Updated agent's ACL token");
  expect(tokenGivenAt).toBeGreaterThan(0);
  expect(log.slice(tokenGivenAt)).not.toContain('blocked by ACLs');
});

test.concurrent('the image runs unprivileged, with its programs on the PATH and no node_modules', async ({
  expect,
}) => {
  const script = 'id -u; which consul-injector consul-injector-pod iptables-nft-restore; find /opt -name node_modules';
  expect((await kubectl('exec', `deployment/${RELEASE}`, '--', 'sh', '-c', script)).trim().split('\n')).toEqual([
    '65532',
    '/usr/local/bin/consul-injector',
    '/usr/local/bin/consul-injector-pod',
    '/usr/sbin/iptables-nft-restore',
  ]);
});

test.concurrent('the image has the release of Node that the Dockerfile ships', async ({ expect }) => {
  const dockerfile = await readFile(new URL('../../Dockerfile', import.meta.url), 'utf8');
  const version = await kubectl('exec', `deployment/${RELEASE}`, '--', 'node', '--print', 'process.versions.node');
  expect(dockerfile).toMatch(new RegExp(`^ARG BASE=\\S*node:${version.split('.')[0]}-`, 'm'));
});
