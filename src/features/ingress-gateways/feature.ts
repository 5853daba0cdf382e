import { CONFIG_KINDS, entryKey } from '../../mesh/config-entries/kinds.ts';
import { type ConfigResource, isSynced } from '../../mesh/config-entries/resource.ts';
import { inShortNames } from '../../mesh/config-entries/translation.ts';
import { defineFeature, type MeshParts } from '../feature.ts';
import { ingressGatewaysCheck } from './check.ts';
import { type ListenerFault, listenerFaults } from './listeners.ts';

/** With the time that Consul gets to check the entry, this fits in the webhook's five seconds. */
const CONSUL_TIMEOUT_MS = 1500;
const UNCHECKED = "the listeners' services could not be checked; run consul-injector doctor --check ingress-gateways";

const MENDED_BY: Partial<Record<ListenerFault['kind'], string>> = {
  protocol: 'ServiceDefaults',
  intention: 'ServiceIntentions',
};

/**
 * Whether a resource that would mend the fault exists and is not synced yet, as with an earlier document of the same
 * file.
 */
function mayBeMended({ kind: fault, service = '' }: ListenerFault, { resources }: MeshParts): boolean {
  const kind = CONFIG_KINDS.find((each) => each.kind === MENDED_BY[fault]);
  return kind !== undefined && (resources?.naming(entryKey(kind, service)).some((each) => !isSynced(each)) ?? false);
}

async function warningsFor(resource: ConfigResource, parts: MeshParts): Promise<string[]> {
  if (resource.kind.kind !== 'IngressGateway') return [];
  const signal = AbortSignal.timeout(CONSUL_TIMEOUT_MS);
  const { consul, view, settings } = parts;
  const faults = await listenerFaults(
    { consul, gateways: settings.gateways, serviceOf: (each) => view.service(each.namespace, each.account), signal },
    resource.entryName,
    resource.spec,
  );
  return faults
    .filter((fault) => !mayBeMended(fault, parts))
    .map(({ cause, remedy }) => inShortNames(`${cause}; ${remedy}`, resource));
}

export const ingressGateways = defineFeature({
  name: 'ingress gateways',
  flags: {},
  isOn: (flags) => flags.gateways.some(({ kind }) => kind === 'ingress-gateway'),
  checks: [ingressGatewaysCheck],
  startInMesh(_, parts) {
    // A Consul that does not answer must not hold up the resource, and `doctor` finds the same faults later.
    parts.hooks.entries.push({ warningsOf: (resource) => warningsFor(resource, parts).catch(() => [UNCHECKED]) });
    return {};
  },
});
