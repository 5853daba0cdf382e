import type { V1StatefulSet } from '@kubernetes/client-node';
import type { KubeClient } from '../../kube/client.ts';
import { SERVICES } from '../../kube/resources.ts';
import type { ServerSettings } from './server-settings.ts';
import { adoptedObjects, MADE_BY_CONSUL_K8S, type TheirServers } from './their-servers.ts';

export interface Difference {
  what: string;
  running: string;
  planned: string;
  /** The chart values that control this setting. */
  values: string;
}

/** Settings in which a new server must agree with its peers, its data or its callers, each with its value. */
const MUST_MATCH: Record<string, string> = {
  datacenter: 'global.datacenter',
  primary_datacenter: 'server.extraConfig',
  domain: 'global.domain',
  'connect.enabled': 'server.connect',
  'acl.enabled': 'global.acls.manageSystemACLs',
  'acl.default_policy': 'server.extraConfig',
  'ports.http': 'global.tls.httpsOnly',
  'ports.https': 'global.tls.enabled',
  'ports.grpc_tls': 'global.tls.enabled',
  'ports.serf_lan': 'server.ports.serflan.port',
  'tls.internal_rpc.verify_incoming': 'global.tls.verify',
};

/** What a setting comes to where one chart writes it and the other leaves it out. */
function effective({ config }: ServerSettings, path: string): unknown {
  const defaults: Record<string, unknown> = {
    primary_datacenter: config.get('datacenter'),
    'ports.http': 8500,
    'tls.internal_rpc.verify_incoming': false,
  };
  return config.get(path) ?? defaults[path];
}

/** Where the pods that our StatefulSet will make differ from the running ones, in a way that loses data or calls. */
export function findDifferences(
  theirs: TheirServers,
  running: ServerSettings,
  { spec }: V1StatefulSet,
  planned: ServerSettings,
): Difference[] {
  const differences: Difference[] = [];
  const compare = (what: string, values: string, ...pair: [unknown, unknown]): void => {
    const [was = 'unset', will = 'unset'] = pair.map((value) => JSON.stringify(value) as string | undefined);
    if (was !== will) differences.push({ what, values, running: was, planned: will });
  };
  const { release, app } = spec?.selector.matchLabels ?? {};
  compare('the label release', 'global.releaseLabel', theirs.release, release);
  compare('the label app', 'nameOverride', theirs.app, app);
  compare('the image', 'global.image and server.image', running.image, planned.image);
  // On OpenShift the user is chosen at admission, so only the running pod has one.
  compare('the user', 'server.securityContext', running.user, planned.user ?? running.user);
  compare('the data volume', 'the namespace of the release', running.dataVolume, planned.dataVolume);
  for (const [path, values] of Object.entries(MUST_MATCH)) {
    compare(`the setting ${path}`, values, effective(running, path), effective(planned, path));
  }
  // Only consul-k8s gives its servers the bootstrap token.
  const bootstrap = theirs.pods[0].spec?.containers[0]?.env?.find(({ name }) => name === 'ACL_BOOTSTRAP_TOKEN');
  const needed = running.secrets.filter((name) => name !== bootstrap?.valueFrom?.secretKeyRef?.name);
  const secretValues = 'global.gossipEncryption, global.tls.caCert, server.serverCert and server.extraVolumes';
  compare('the list of Secrets', secretValues, needed.toSorted(), planned.secrets.toSorted());
  return differences;
}

/** Their Services that our release has not taken over. The last step deletes those, and others may use their addresses. */
export async function findLostServices(
  kube: KubeClient,
  theirs: TheirServers,
  signal: AbortSignal,
): Promise<Difference[]> {
  const labelSelector = `${adoptedObjects(theirs)},${MADE_BY_CONSUL_K8S}`;
  const services = await kube.list(SERVICES, { namespace: theirs.namespace, labelSelector }, signal);
  return services.map(({ metadata }) => ({
    what: `the Service ${metadata?.name}`,
    running: 'there',
    planned: 'deleted',
    values: 'dns.enabled, ui.enabled or server.exposeService',
  }));
}
