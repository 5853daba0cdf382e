import { ANNOTATIONS } from '../../mesh/annotations/table.ts';
import { meshServices, type ServiceFacts } from '../../mesh/routing/cluster-facts.ts';
import { byPreference } from '../../mesh/routing/home.ts';
import { bypassesMesh } from '../../mesh/routing/member.ts';
import { SERVICE_IGNORE_LABEL } from '../../mesh/keys.ts';
import { gatewayNamed } from '../../mesh/gateways/gateway.ts';
import { isReservedName } from '../../mesh/catalog/names.ts';
import { consulNameOf, parseShortName } from '../../mesh/namespaces/names.ts';
import { SERVICE_IDENTITY_NAME } from '../../mesh/owners/roles.ts';
import { MAX_NAME_BYTES, parseConsulName } from '../../mesh/values/syntax.ts';
import { InvalidValue, messageOf, quote } from '../../runtime/errors.ts';
import { about } from '../findings.ts';
import type { Naming, Planning } from './plan.ts';

/** Each service in a pod takes the next port in several fixed ranges. With more services, the ranges would overlap. */
const MAX_SERVICES = 50;
const ACCOUNT_PATH = ['spec', 'serviceAccountName'];

function fallbackName({ pod, account, workload }: Planning): string {
  if (account !== 'default') return account;
  return workload?.name || pod.metadata.name || pod.metadata.generateName?.replace(/[-.]+$/, '') || account;
}

/** Leaves out the Services that only reach ports excluded from the mesh, unless they are all that the pod has. */
function withoutBypassing({ ports, options }: Planning, services: ServiceFacts[]): ServiceFacts[] {
  if (services.length < 2) return services;
  const reached = { ports, excludedInbound: options.excludeInboundPorts };
  const meshed = services.filter((service) => !bypassesMesh(service, reached));
  return meshed.length > 0 ? meshed : services;
}

/** The Services that could give the pod its name, the one that does first. */
function namingServices(planning: Planning): ServiceFacts[] {
  return withoutBypassing(planning, meshServices(planning.selecting, planning.account));
}

function chooseNames(planning: Planning): Pick<Naming, 'names' | 'namedBy'> {
  const { options, settings, account } = planning;
  if (options.service?.length) return { names: options.service, namedBy: 'annotation' };
  if (settings.consul.authMethod) return { names: [account], namedBy: 'account' };
  // `kubernetes-service` applies even before that Service exists, so the order of a manifest's documents is free.
  const name = options.kubernetesService ?? namingServices(planning)[0]?.name;
  return name ? { names: [name], namedBy: 'service' } : { names: [fallbackName(planning)], namedBy: 'fallback' };
}

export function nameInConsul({ namespace, settings }: Planning, name: string): string {
  return consulNameOf({ name, namespace: namespace.name }, settings.consulNamespaces);
}

/** Throws for a name that cannot take the pod's namespace. */
function checkWithNamespace(planning: Planning, name: string): void {
  const joined = nameInConsul(planning, parseShortName(name));
  const inNamespace = `${quote(name)} in namespace ${planning.namespace.name}`;
  if (joined.length > MAX_NAME_BYTES) {
    const most = MAX_NAME_BYTES - (joined.length - name.length);
    throw new InvalidValue(`${inNamespace} is too long for Envoy; use at most ${most} characters`);
  }
  if (joined !== name && isReservedName(joined)) {
    throw new InvalidValue(
      `Consul would take ${inNamespace} for a proxy; use a namespace that does not end in "sidecar-proxy"`,
    );
  }
}

function checkNames(planning: Planning, names: string[]): void {
  const { problems, settings, options } = planning;
  const refuse = (text: string): number => problems.push(about('service', text));
  if (names.length > MAX_SERVICES) refuse(`lists ${names.length} names; the most is ${MAX_SERVICES}`);
  if (new Set(names.map((name) => name.toLowerCase())).size < names.length) refuse('lists a name twice; keep one');
  for (const name of names.slice(0, MAX_SERVICES)) {
    if (isReservedName(name)) {
      refuse(`the name ${quote(name)} is kept for Consul's servers or proxies; set another here`);
    }
    if (gatewayNamed(settings.gateways, nameInConsul(planning, name))) {
      refuse(`the name ${quote(name)} is a gateway's; set another here`);
    }
    try {
      parseConsulName(name);
    } catch (error) {
      refuse(`is needed, as ${messageOf(error)}`);
      continue;
    }
    try {
      if (settings.consulNamespaces) checkWithNamespace(planning, name);
    } catch (error) {
      const message = messageOf(error);
      if (options.service?.length) refuse(message);
      else if (settings.consul.authMethod)
        problems.push({ message: `service account: ${message}`, path: ACCOUNT_PATH });
      else refuse(`is needed, as ${message}`);
    }
  }
}

function checkIdentities(planning: Planning, names: string[]): void {
  const { problems, account, options } = planning;
  const [name = ''] = names;
  // Every namespace has this account, so it is an identity only with the namespace in its name.
  const isSharedDefault = (candidate: string): boolean => nameInConsul(planning, candidate) === 'default';
  if (names.length === 1 && isSharedDefault(account)) {
    const wanted = options.service?.length ? `named ${quote(name)}` : 'of its own, named like its service';
    const message = `the pod runs as service account "default", which gets no Consul token; give it an account ${wanted}`;
    problems.push({ message, path: ACCOUNT_PATH });
  } else if (names.length === 1 && name !== account) {
    const text = `${quote(name)} differs from the service account ${quote(account)}; with ACLs the token carries the account's name, so make them equal`;
    problems.push(about('service', text));
  } else {
    for (const invalid of names.filter(
      (candidate) => isSharedDefault(candidate) || !SERVICE_IDENTITY_NAME.test(candidate),
    )) {
      const message = `service account ${quote(invalid)} cannot be a Consul identity; use lower-case letters, digits and "-", and not "default"`;
      problems.push({ message, path: ACCOUNT_PATH });
    }
  }
}

function warnOfServices(planning: Planning, { names: [name = ''], namedBy, kubernetesServices }: Naming): void {
  const { warnings, options, account } = planning;
  const only = options.kubernetesService;
  if (only !== undefined && kubernetesServices.length === 0) {
    warnings.push(about('kubernetesService', `no Service ${quote(only)} selects this pod yet, or it is ignored`));
  }
  // Several Services are fine. Warn only if the pod's name was picked among them by alphabetical order alone.
  if (namedBy !== 'service' || only !== undefined || name === account) return;
  const [first, ...others] = namingServices(planning);
  const rivals = others.filter(({ headless }) => headless === first?.headless).map((service) => service.name);
  if (rivals.length === 0) return;
  const listed = [name, ...rivals].slice(0, 4).join(', ');
  warnings.push({
    message: `several Services select this pod (${listed}); it joins as ${quote(name)}. Label the others ${SERVICE_IGNORE_LABEL}=true, or set ${ANNOTATIONS.service.key}`,
  });
}

export function planNaming(planning: Planning): Naming {
  // A gateway logs in with its pod's own account, whatever its name in Consul.
  if (planning.gateway) return { names: [planning.account], namedBy: 'account', kubernetesServices: [] };
  const { names, namedBy } = chooseNames(planning);
  checkNames(planning, names);
  const accepted = names.slice(0, MAX_SERVICES);
  if (planning.settings.consul.authMethod) checkIdentities(planning, accepted);
  const [name = ''] = names;
  const counting = meshServices(planning.selecting, name, planning.options.kubernetesService).sort(byPreference(name));
  const kubernetesServices = [...new Set([...withoutBypassing(planning, counting), ...counting])];
  const naming = { names: accepted, namedBy, kubernetesServices };
  warnOfServices(planning, naming);
  return naming;
}
