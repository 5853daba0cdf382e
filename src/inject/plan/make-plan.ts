import {
  ANNOTATIONS,
  type Annotation,
  type AnnotationName,
  type AnnotationValues,
  type Feature,
} from '../../mesh/annotations/table.ts';
import type { NamespaceFacts } from '../../mesh/routing/cluster-facts.ts';
import type { Finding } from '../../mesh/annotations/read.ts';
import { readBool } from '../../mesh/values/scalars.ts';
import { quote } from '../../runtime/errors.ts';
import { about } from '../findings.ts';
import { checkConflicts, planReadyPort } from './conflicts.ts';
import { checkEnvoyArguments } from './envoy-arguments.ts';
import { planLowPorts } from './low-ports.ts';
import { planMetrics } from './metrics.ts';
import { planNaming } from './naming.ts';
import type { Plan, Planning } from './plan.ts';
import { warnOfPortsWithoutTcp } from './port-protocols.ts';
import { planProbes } from './probes.ts';
import { planTransparentProxy, usesNodeAgent } from './redirection.ts';
import { planResources } from './resources.ts';
import { planServices } from './service-ports.ts';
import { planShutdown } from './shutdown.ts';
import { checkUpstreams } from './upstreams.ts';
import { planUsers } from './users.ts';

const WITHOUT: Record<Feature, string> = {
  dataplane: 'with the builtin proxy',
  transparent: 'without transparent proxy',
  metrics: `without ${ANNOTATIONS.enableMetrics.key}`,
  merging: `without ${ANNOTATIONS.enableMetricsMerging.key}`,
};

/** The defaults that a namespace sets for its pods, with labels named like the annotations. */
export function namespaceDefaults({ name, labels }: NamespaceFacts, warnings: Finding[]): AnnotationValues {
  const values: AnnotationValues = {};
  for (const option of ['transparentProxy', 'consulDns', 'privilegedInit'] as const) {
    const { key } = ANNOTATIONS[option];
    const text = labels[key];
    if (text === undefined) continue;
    const value = readBool(text);
    if (value !== undefined) values[option] = value;
    else
      warnings.push({
        message: `label ${key} of namespace ${name} is ignored: ${quote(text)} is not "true" or "false"`,
      });
  }
  return values;
}

function warnOfIneffectiveAnnotations({ own, warnings }: Planning, { settings, transparent, metrics }: Plan): void {
  const has: Record<Feature, boolean> = {
    dataplane: settings.proxy === 'dataplane',
    transparent,
    metrics: metrics !== undefined,
    merging: metrics?.appUrl !== undefined,
  };
  for (const name of Object.keys(own) as AnnotationName[]) {
    const { needs }: Annotation = ANNOTATIONS[name];
    // Setting `false` for a feature that is off anyway does what the user meant, so it gets no warning.
    if (needs === undefined || has[needs] || own[name] === false) continue;
    warnings.push(about(name, `has no effect ${WITHOUT[has.dataplane ? needs : 'dataplane']}`));
  }
}

/** `keptAhead` are init containers that another webhook has put in front of ours. */
export function makePlan(planning: Planning, keptAhead: string[]): Plan {
  const { settings, options, account, gateway } = planning;
  const loopback = settings.dualStack ? '::1' : '127.0.0.1';
  const ahead = new Set([...keptAhead, ...(options.initBefore ?? [])]);
  const naming = planNaming(planning);
  const transparent = planTransparentProxy(planning, naming);
  const services = gateway ? [{ name: gateway.name, port: 0 }] : planServices(planning, naming, transparent);
  const plan: Plan = {
    settings,
    options,
    namespace: planning.namespace.name,
    account,
    gateway,
    naming,
    services,
    transparent,
    byNodeAgent: transparent && usesNodeAgent(planning),
    consulDns: transparent && options.consulDns,
    loopback,
    readyPort: planReadyPort(planning, services),
    opensLowPorts: planLowPorts(planning),
    runsInitOnce: planning.pod.spec.restartPolicy === 'Never',
    users: planUsers(planning),
    metrics: planMetrics(planning, services, loopback),
    probes: planProbes(planning, transparent, ahead),
    shutdown: planShutdown(planning),
    resources: planResources(planning, services.length),
    ahead,
  };
  checkUpstreams(planning);
  checkConflicts(planning, plan);
  warnOfPortsWithoutTcp(planning);
  checkEnvoyArguments(planning, plan);
  warnOfIneffectiveAnnotations(planning, plan);
  return plan;
}
