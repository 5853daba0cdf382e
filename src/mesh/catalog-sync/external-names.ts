import type { V1Service } from '@kubernetes/client-node';
import { quote } from '../../runtime/errors.ts';
import { PROXY_SUFFIX } from '../catalog/names.ts';
import { SYNC_ANNOTATION, SYNCED_LABEL } from './marks.ts';
import { isNamespacesName } from './names.ts';
import type { SyncSettings } from './settings.ts';

const DNS_LABEL = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;

/** A Service in the namespace that ExternalName Services are made in. */
export interface LocalService {
  name: string;
  uid: string | undefined;
  version: string | undefined;
  isOurs: boolean;
  target: string | undefined;
}

export function localService({ metadata, spec }: V1Service): LocalService {
  return {
    name: metadata?.name ?? '',
    uid: metadata?.uid,
    version: metadata?.resourceVersion,
    isOurs: spec?.type === 'ExternalName' && metadata?.labels?.[SYNCED_LABEL] === 'true',
    target: spec?.externalName,
  };
}

/** Why a Consul service, whose name is in lower case, gets no Service. */
export function whyNoService(consulName: string, tags: string[], settings: SyncSettings): string | undefined {
  const name = settings.kubernetesPrefix + consulName;
  if (tags.includes(settings.tag)) return `its tag ${quote(settings.tag)} says that it came from Kubernetes`;
  if (consulName.endsWith(PROXY_SUFFIX)) return 'it is a proxy';
  if (isNamespacesName(consulName, settings)) return "it is a namespace's name";
  if (!DNS_LABEL.test(consulName)) return 'its name is no DNS label; use at most 63 letters, digits and inner "-"';
  if (!DNS_LABEL.test(name)) return 'with syncCatalog.k8sPrefix its name is longer than 63 characters; shorten either';
  return /^[a-z]/.test(name) ? undefined : 'its name starts with a digit; set syncCatalog.k8sPrefix';
}

/** The name of the Service that stands for a Consul service. Undefined if it gets none. */
export function kubernetesName(consulName: string, tags: string[], settings: SyncSettings): string | undefined {
  return whyNoService(consulName, tags, settings) ? undefined : settings.kubernetesPrefix + consulName;
}

export function targetOf(consulName: string, { consulDomain }: SyncSettings): string {
  return `${consulName}.service.${consulDomain}`;
}

/** The label `consul` and the annotation are those of consul-k8s, which users select by and its sync obeys. */
export function externalNameService(name: string, externalName: string): V1Service {
  return {
    metadata: { name, labels: { consul: 'true', [SYNCED_LABEL]: 'true' }, annotations: { [SYNC_ANNOTATION]: 'false' } },
    spec: { type: 'ExternalName', externalName },
  };
}

export function serviceClash(consulName: string): string {
  return `Consul's service ${consulName} is not synced, as this Service has its name; rename one, or set syncCatalog.k8sPrefix`;
}
