import type { V1Pod } from '@kubernetes/client-node';
import { RECORD_ANNOTATION } from '../mesh/keys.ts';
import { type PodRecord, RECORD_VERSION, type Undo } from '../mesh/pods/record.ts';
import { draftOf } from './draft.ts';
import { merge } from './merge.ts';
import { findEmptyFields, restoreEmptyFields } from './parts/empty-fields.ts';
import { dataMounts } from './parts/data-mounts.ts';
import { drain } from './parts/drain.ts';
import { lowPorts } from './parts/low-ports.ts';
import { labelsAndAnnotations } from './parts/metadata.ts';
import { probes } from './parts/probes.ts';
import { readinessGate } from './parts/readiness-gate.ts';
import { sidecars } from './parts/sidecars.ts';
import { upstreamVariables } from './parts/upstream-variables.ts';
import { routesPorts } from './plan/envoy-arguments.ts';
import type { Plan } from './plan/plan.ts';
import type { Pod } from './pod-schema.ts';
import { restoreDns } from './restore-dns.ts';

/** Applied in order. `sidecars` is last, so that the parts which change every container see only the app's. */
const PARTS = [upstreamVariables, dataMounts, probes, drain, lowPorts, readinessGate, labelsAndAnnotations, sidecars];

export function addInjection(original: V1Pod, plan: Plan): { injected: Pod; record: PodRecord } {
  const { settings, options, gateway } = plan;
  const injected = draftOf(original);
  const undo: Undo = { containers: {}, volumes: {}, supply: 0, blanks: findEmptyFields(original, injected) };
  for (const part of PARTS) part.add(injected, plan, undo);
  const record: PodRecord = {
    v: RECORD_VERSION,
    cluster: settings.clusterId,
    proxy: settings.proxy,
    services: plan.services,
    namedBy: plan.naming.namedBy,
    flatNamespace: settings.consulNamespaces?.flatNamespace,
    acls: settings.consul.authMethod !== undefined || undefined,
    transparent: plan.transparent || undefined,
    routesPorts: routesPorts(plan) || undefined,
    dualStack: settings.dualStack || undefined,
    gateway: gateway && { kind: gateway.kind, port: gateway.port, wan: gateway.wan },
    scrapePort: plan.metrics && options.prometheusScrapePort,
    undo,
  };
  injected.metadata.annotations = merge(injected.metadata.annotations, { [RECORD_ANNOTATION]: JSON.stringify(record) });
  return { injected, record };
}

/** The pod as it was before injection, with whatever others have added since. */
export function removeInjection(injected: V1Pod, undo: Undo): V1Pod {
  const draft = draftOf(injected);
  for (const part of PARTS.toReversed()) part.remove(draft, undo);
  restoreDns(draft, undo);
  return restoreEmptyFields(draft, undo.blanks);
}
