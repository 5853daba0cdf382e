import { SERVICE_ACCOUNTS } from '../../kube/resources.ts';
import { isAccountsName, type MeshPod } from '../../mesh/pods/mesh-pod.ts';
import { isReservedName } from '../../mesh/catalog/names.ts';
import { checkNameLength } from '../../mesh/values/syntax.ts';
import { messageOf, quote } from '../../runtime/errors.ts';
import type { ClusterClients } from '../context.ts';
import { shortNameIn } from '../../mesh/namespaces/names.ts';

/**
 * Why a pod may not have the names in its record, or undefined if it may. Admission has checked this, but whoever can
 * create or edit a pod can write a record, and we register with a token that may name any service.
 */
export async function validateNames(
  pod: MeshPod,
  { kube, authMethod }: ClusterClients,
  signal: AbortSignal,
): Promise<string | undefined> {
  const names = pod.record.services.map(({ name }) => name);
  for (const name of names) {
    const claim = `its record names the service ${quote(name)}`;
    if (isReservedName(name)) return `${claim}, a name that is kept for Consul's servers or proxies`;
    try {
      checkNameLength(name);
    } catch (error) {
      return `its record names a service that no proxy could call: ${messageOf(error)}`;
    }
    if (authMethod === undefined) continue;
    if (name === 'default') return `${claim}, which no pod may be with ACLs on; give it a service account of its own`;
    if (isAccountsName(pod, name)) continue;
    if (names.length === 1) {
      return `${claim}, but its service account is ${quote(pod.account)}; with ACLs on they must be the same`;
    }
    const account = pod.record.flatNamespace === undefined ? name : shortNameIn(name, pod.namespace);
    if (!(await kube.get(SERVICE_ACCOUNTS, { namespace: pod.namespace, name: account }, signal))) {
      return `${claim}, but its namespace has no service account of that name; with ACLs on each service needs one`;
    }
  }
  return undefined;
}
