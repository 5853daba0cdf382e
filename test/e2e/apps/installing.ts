import { eventually } from '../../support/eventually.ts';
import { programPath } from '../../support/programs.ts';
import type { KubeObject } from '../harness/cluster.ts';
import { cluster } from '../harness/fixtures.ts';
import { isTrue, PATIENCE, type TestNamespace } from '../harness/test-namespace.ts';
import type { LookAlike } from './look-alike.ts';

/** Gives the warnings that `kubectl` prints. The apply is server-side, which also sends objects that have not changed. */
export async function warningsOnApplying({ name }: TestNamespace, items: KubeObject[]) {
  const script = 'output=$("$@" 2>&1 >/dev/null); status=$?; echo "$output"; exit $status';
  const kubectl = [programPath('kubectl'), 'apply', '--server-side', `--namespace=${name}`, '--filename=-'];
  const list = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
  return (await cluster.run(['sh', '-c', script, 'sh', ...kubectl], list)).split('\n').filter(Boolean);
}

/** Writes the intentions and, once Consul has them, applies the app. Gives the warnings. */
export async function install(namespace: TestNamespace, { objects, intentions }: Omit<LookAlike, 'calls'>) {
  const resources = Object.entries(intentions).map(([name, callers]) => ({
    apiVersion: 'consul.hashicorp.com/v1alpha1',
    kind: 'ServiceIntentions',
    metadata: { name },
    spec: { destination: { name }, sources: callers.map((caller) => ({ name: caller, action: 'allow' })) },
  }));
  const warnings = await warningsOnApplying(namespace, resources);
  await namespace.kubectl('wait', 'serviceintentions', '--all', '--for=condition=Synced', '--timeout=2m');
  return [...warnings, ...(await warningsOnApplying(namespace, objects))];
}

export const podsIn = async ({ name }: TestNamespace): Promise<any[]> =>
  (await cluster.ok('GET', `/api/v1/namespaces/${name}/pods`)).items;

/** The name of a StatefulSet's pod, or of any other pod's Deployment. */
function stableName({ metadata: { name, labels } }): string {
  const hash = labels['pod-template-hash'];
  return hash ? name.split(`-${hash}-`)[0] : name;
}

/** Waits until a pod of each stable name is ready, and gives the ready pods by those names. */
export const untilAllReady = (namespace: TestNamespace, names: string[]) =>
  eventually(async () => {
    const ready = (await podsIn(namespace)).filter((pod) => isTrue(pod, 'Ready'));
    const pods: Record<string, any> = Object.fromEntries(ready.map((pod) => [stableName(pod), pod]));
    const missing = names.filter((name) => !pods[name]);
    if (missing.length > 0) throw new Error(`not ready: ${missing.join(', ')}`);
    return pods;
  }, PATIENCE);
