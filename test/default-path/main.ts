// Runs chosen tests as users run the mesh, with a current Consul, consul-dataplane, Envoy and transparent proxy.
import { spawnSync } from 'node:child_process';
import { DEFAULT_PATH_DIR, findDefaultPathPrograms } from './programs.ts';

/** Parts of test files' paths, for each tier. */
const CHOSEN = {
  // Those that an old Consul skips, or runs against a stand-in.
  integration: [
    'config-entries/',
    'controller/sweep-command',
    'pod/without-acls',
    'chart/servers',
    'tenants/',
    'upgrade/manual-ips',
    'terminating/',
    'peering/',
  ],
  e2e: [
    'envoy/config-entries',
    'envoy/long-requests',
    'envoy/released-pod',
    'envoy/route-paths',
    'envoy/routing.test',
    'envoy/several-ports',
    'envoy/transparent-proxy',
    'low-ports',
    'traffic',
    'alone/10-leader-killed',
    'alone/35-central-config',
    'alone/41-terminating-gateway',
    'alone/75-namespaces',
    'envoy/servers/installing',
  ],
};

const { variables, missing } = await findDefaultPathPrograms();
if (missing.length > 0) {
  console.log(`The default path was NOT tested: neither PATH nor ${DEFAULT_PATH_DIR} has ${missing.join(', ')}`);
  process.exit(0);
}
console.log(`Testing the default path with ${Object.values(variables).join(', ')}`);
const env = { ...process.env, ...variables };
for (const [tier, files] of Object.entries(CHOSEN)) {
  const { status } = spawnSync('npm', ['run', `test:${tier}`, '--', ...files], { env, stdio: 'inherit' });
  if (status !== 0) process.exit(1);
}
