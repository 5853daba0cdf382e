import { hash } from 'node:crypto';
import { filterText, hiddenByAcls, type StoredCheck, type StoredService } from '../../../consul/catalog.ts';
import type { ConsulClient } from '../../../consul/client.ts';
import { Owner, type OwnerHost, Owners } from '../../../controllers/catalog/owners.ts';
import { type RegisteredInstance, registeredInstance } from '../../../controllers/catalog/registered-instances.ts';
import { type CatalogSnapshot, type OwnerName, ownerKey } from '../../../controllers/catalog/snapshot.ts';
import { CatalogWriter, type Entry } from '../../../controllers/catalog/writer.ts';
import type { CatalogService } from '../../../mesh/catalog/types.ts';
import { META } from '../../../mesh/keys.ts';
import { collectFailures } from '../../../runtime/concurrency.ts';
import type { FurtherFields } from './entry.ts';
import { REGISTRATION_META, registrationOf } from './marks.ts';

const ownerName = (name: string): OwnerName => ({ namespace: '', name });

/** A check's status is left out, since it belongs to whoever runs the check. So are tags that others may override. */
export function rememberedInstance(
  node: string,
  service: (StoredService | CatalogService) & FurtherFields,
  hasCheck: boolean,
): RegisteredInstance {
  const { Tags, TaggedAddresses, Weights, SocketPath, EnableTagOverride } = service;
  const instance = registeredInstance(
    node.toLowerCase(),
    { ...service, Tags: (!EnableTagOverride && Tags) || [] },
    undefined,
  );
  const addresses = Object.entries(TaggedAddresses ?? {}).map(
    ([tag, { Address, Port }]) => `${tag} ${Address} ${Port}`,
  );
  const further = [addresses.sort(), Weights?.Warning, SocketPath ?? '', Boolean(EnableTagOverride), hasCheck];
  return { ...instance, digest: hash('sha256', JSON.stringify([instance.digest, further]), 'base64') };
}

export class RegistrationWriter extends CatalogWriter {
  protected override remembered({ node, service, check }: Entry): RegisteredInstance {
    return rememberedInstance(node.Node, service, check !== undefined);
  }
}

/** What Consul holds for each Registration. */
export class KnownRegistrations extends Owners<Owner> {
  adopt(name: OwnerName): Owner {
    const owner = new Owner<OwnerName, OwnerHost>(name, this);
    this.byKey.set(ownerKey(name), owner);
    return owner;
  }

  named(name: string): Owner | undefined {
    return this.get(ownerKey(ownerName(name)));
  }

  ensure(name: string): Owner {
    return this.named(name) ?? this.adopt(ownerName(name));
  }
}

interface HealthEntry {
  Node: { Node: string };
  Service: StoredService;
  Checks: StoredCheck[] | null;
}

/**
 * A cluster's registered instances. They are found by their own meta, as their nodes are the users'. Throws unless it
 * has read them all.
 */
export async function readRegisteredInstances(
  consul: ConsulClient,
  clusterId: string,
  signal: AbortSignal,
): Promise<CatalogSnapshot> {
  const read = async <T>(path: string, filter?: string): Promise<T | null> => {
    const { body, filtered } = await consul.request<T | null>({ method: 'GET', path, query: { filter } }, signal);
    if (filtered) throw hiddenByAcls();
    return body;
  };
  const isOurs = `ServiceMeta[${filterText(META.clusterId)}] == ${filterText(clusterId)}`;
  const names = await read<object>('/v1/catalog/services', `${isOurs} and "${REGISTRATION_META.name}" in ServiceMeta`);
  const snapshot: CatalogSnapshot = { owners: new Map(), nodes: [], readNodes: new Set(), failures: [] };
  const addName = async (service: string): Promise<void> => {
    const entries = await read<HealthEntry[]>(`/v1/health/service/${encodeURIComponent(service)}`);
    for (const { Node, Service, Checks } of entries ?? []) {
      const name = registrationOf(Service, clusterId);
      if (name === undefined) continue;
      const identity = ownerName(name);
      const owned = snapshot.owners.get(ownerKey(identity)) ?? { identity, instances: [] };
      const hasCheck = Checks?.some(({ CheckID }) => CheckID === Service.Meta?.[REGISTRATION_META.check]) ?? false;
      owned.instances.push(rememberedInstance(Node.Node, Service, hasCheck));
      snapshot.owners.set(ownerKey(identity), owned);
    }
  };
  // Consul answers alike for names that differ only in case.
  const distinct = new Set(Object.keys(names ?? {}).map((name) => name.toLowerCase()));
  const [failure] = await collectFailures(distinct, addName, signal);
  if (failure) throw failure;
  return snapshot;
}
