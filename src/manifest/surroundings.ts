import type { V1NetworkPolicy } from '@kubernetes/client-node';
import * as z from 'zod';
import type { InjectionSettings } from '../inject/settings.ts';
import type { Surroundings } from '../mesh/closed-ports/closed-port.ts';
import { networkPolicyFacts } from '../mesh/closed-ports/network-policy.ts';
import { inboundSettingsIn } from '../mesh/config-entries/inbound-settings.ts';
import { CONFIG_API_VERSION } from '../mesh/config-entries/kinds.ts';
import { type ConfigResource, readResource } from '../mesh/config-entries/resource.ts';
import { nameSettingsIn, ROUTING_KINDS } from '../mesh/config-entries/routing-settings.ts';
import { Forecast } from '../mesh/routing/forecast.ts';
import { type ClusterObjects, readShape } from './cluster-objects.ts';
import { type ManifestObject, nameOf } from './objects.ts';
import type { Report } from './report.ts';
import { toData, valueAt } from './value.ts';

/** Kubernetes reads a null field as an absent one. */
const optional = (shape: z.ZodType): z.ZodType => shape.nullish().transform((value) => value ?? undefined);
const listOf = (item: z.ZodType): z.ZodType => optional(z.array(item));

const selector = optional(
  z.object({
    matchLabels: optional(z.record(z.string(), z.string())),
    matchExpressions: listOf(z.object({ key: z.string(), operator: z.string(), values: listOf(z.string()) })),
  }),
);
const peers = listOf(z.object({ ipBlock: optional(z.object({})), namespaceSelector: selector, podSelector: selector }));
const port = z.object({
  protocol: optional(z.string()),
  port: optional(z.union([z.number(), z.string()])),
  endPort: optional(z.number()),
});
const rules = listOf(z.object({ from: peers, to: peers, ports: listOf(port) }));
const NETWORK_POLICY_SHAPE = z.object({
  metadata: z.object({ name: z.string() }),
  spec: optional(z.object({ podSelector: selector, policyTypes: listOf(z.string()), ingress: rules, egress: rules })),
});

/** The input's NetworkPolicies, and its resources that have a say in routes. Of two with one name, the later counts. */
export function readSurroundings(
  objects: ManifestObject[],
  cluster: ClusterObjects,
  { sharedNames, consulNamespaces }: Pick<InjectionSettings, 'sharedNames' | 'consulNamespaces'>,
  report: Report,
): Surroundings {
  const resources = new Map<string, ConfigResource>();
  for (const object of objects) {
    const kind = ROUTING_KINDS.find((each) => each.kind === object.kind);
    if (kind && object.apiVersion === CONFIG_API_VERSION) {
      const spec = valueAt(object.value, ['spec']);
      const metadata = { name: nameOf(object), namespace: cluster.namespaceOf(object).name };
      const resource = readResource(kind, { metadata, spec: spec && toData(spec) }, consulNamespaces);
      resources.set(resource.key, resource);
    } else if (object.kind === 'NetworkPolicy' && object.apiVersion === 'networking.k8s.io/v1') {
      const policy = readShape(object, NETWORK_POLICY_SHAPE, report) as V1NetworkPolicy | undefined;
      if (!policy) continue;
      const facts = { ...networkPolicyFacts(policy), namespace: cluster.namespaceOf(object).name };
      cluster.index.setPolicy(facts, undefined);
    }
  }
  const resourceAt = (key: string): ConfigResource | undefined => resources.get(key);
  return {
    forecast: new Forecast(cluster.index, sharedNames, {
      settingsOf: (name) => nameSettingsIn(name, resourceAt),
      accountOf: cluster.accountOf,
    }),
    inboundSettingsOf: (name) => inboundSettingsIn(name, resourceAt),
  };
}
