import { hash } from 'node:crypto';
import type { Entry } from '../../../controllers/catalog/writer.ts';
import type { CatalogCheck, CatalogService } from '../../../mesh/catalog/types.ts';
import { META } from '../../../mesh/keys.ts';
import { NODE_MARK, REGISTRATION_META } from './marks.ts';
import type { WantedInstance } from './resource.ts';
import type { RegistrationSpec } from './spec.ts';

/** The fields of an instance that only a Registration sets. */
export interface FurtherFields {
  SocketPath?: string;
  EnableTagOverride?: boolean;
}

function localityOf(locality: RegistrationSpec['locality']): CatalogService['Locality'] {
  return locality?.region ? { Region: locality.region, Zone: locality.zone } : undefined;
}

/** Consul reads the keys of a definition in any case, but has other names for its durations. */
function checkOf({ spec: { check }, id, serviceName }: WantedInstance): CatalogCheck | undefined {
  if (!check) return undefined;
  const { intervalDuration, timeoutDuration, deregisterCriticalServiceAfterDuration, ...rest } = check.definition ?? {};
  const further = {
    Notes: check.notes,
    ExposedPort: check.exposedPort,
    Definition: {
      ...rest,
      Interval: intervalDuration || undefined,
      Timeout: timeoutDuration || undefined,
      DeregisterCriticalServiceAfter: deregisterCriticalServiceAfterDuration || undefined,
    },
  };
  // consul-k8s takes an empty id for a check of the whole node.
  const isOfNode = check.serviceId === '';
  return {
    CheckID: check.checkId,
    Name: check.name,
    Type: check.type ?? '',
    ServiceID: isOfNode ? '' : id,
    ServiceName: isOfNode ? '' : serviceName,
    Status: check.status,
    Output: check.output ?? '',
    ...further,
  };
}

/** What the catalog writer is given for the Registration `name`. */
export function entryOf(name: string, wanted: WantedInstance, clusterId: string): Entry {
  const { spec, serviceName, id } = wanted;
  const { tags, meta, port, address, socketPath, taggedAddresses = {}, weights, enableTagOverride } = spec.service;
  const node = {
    ID: spec.id || undefined,
    Node: spec.node,
    Address: spec.address,
    TaggedAddresses: spec.taggedAddresses,
    NodeMeta: { ...spec.nodeMeta, [NODE_MARK]: clusterId },
    Locality: localityOf(spec.locality),
    SkipNodeUpdate: spec.skipNodeUpdate ?? false,
  };
  const service: CatalogService & FurtherFields = {
    ID: id,
    Service: serviceName,
    // With an address of its own, an instance does not move when another Registration rewrites their node.
    Address: address || (spec.skipNodeUpdate || socketPath ? '' : spec.address),
    Port: port,
    SocketPath: socketPath,
    Tags: tags ?? [],
    Meta: {
      ...meta,
      [META.clusterId]: clusterId,
      [REGISTRATION_META.name]: name,
      [REGISTRATION_META.hash]: hash('sha256', JSON.stringify(spec), 'hex').slice(0, 16),
      ...(spec.check && { [REGISTRATION_META.check]: spec.check.checkId }),
    },
    TaggedAddresses: Object.fromEntries(
      Object.entries(taggedAddresses).map(([tag, each]) => [tag, { Address: each.address, Port: each.port }]),
    ),
    Weights: weights?.passing ? { Passing: weights.passing, Warning: weights.warning } : { Passing: 1, Warning: 1 },
    EnableTagOverride: enableTagOverride,
    Locality: localityOf(spec.service.locality),
  };
  return { node, service, check: checkOf(wanted) };
}
