import { filterText, metaFilter, nodeServices, type StoredService } from '../../consul/catalog.ts';
import { META } from '../../mesh/keys.ts';
import type { Changes, Owner } from '../catalog/owners.ts';
import { type OwnPod, podSource } from '../catalog/ownership.ts';
import {
  areSameClaims,
  claimsOf,
  instanceKey,
  type RegisteredInstance,
  writtenFields,
} from '../catalog/registered-instances.ts';
import { readNode, type Source } from '../catalog/snapshot.ts';
import { CatalogWriter, checkOf } from '../catalog/writer.ts';
import type { ControllerContext } from '../context.ts';
import type { PodState } from './pod-state.ts';

/** Told of each name of which a pod's addresses have changed. `isFirst` says that the pod had none before. */
export type AddressListener = (name: string, isFirst: boolean) => void;

const podFilter = ({ identity }: PodState): string => metaFilter({ [META.podUid]: identity.uid });
const checksFilter = (services: StoredService[]): string =>
  services.map(({ ID }) => `ServiceID == ${filterText(ID)}`).join(' or ');

/** Adds what only pods need: their preStop hook writes to Consul too, and their instances have virtual addresses. */
export class PodWriter extends CatalogWriter {
  protected override readonly hasSecondWriter = true;
  readonly #source: Source<OwnPod>;
  readonly #onAddressChange: AddressListener;

  constructor({ consul, metrics, clusterId }: ControllerContext, onAddressChange: AddressListener) {
    super(consul, metrics.consulWrites);
    this.#source = podSource(clusterId);
    this.#onAddressChange = onAddressChange;
  }

  refresh(state: PodState, signal: AbortSignal): Promise<void> {
    return state.refresh(async () => {
      const source = { ...this.#source, filter: podFilter(state), checksFilter };
      const nodes = new Set([state.node ?? [], state.instances.map(({ node }) => node)].flat());
      const found = await Promise.all([...nodes].map((node) => readNode(this.consul, source, node, signal)));
      return found.flatMap(({ owners }) => owners.get(state.identity.uid)?.instances ?? []);
    });
  }

  /** Writes an instance back without these virtual addresses, if it is still there. */
  async dropAddresses(
    state: PodState,
    instance: RegisteredInstance,
    ips: string[],
    signal: AbortSignal,
  ): Promise<void> {
    const { services } = await nodeServices(this.consul, instance.node, { filter: podFilter(state) }, signal);
    const stored = services.find(({ ID }) => ID === instance.id);
    if (!stored) return this.record(state, new Map([[instanceKey(instance), undefined]]));
    const fields = writtenFields(stored);
    const kept = Object.entries(fields.TaggedAddresses ?? {}).filter(([, { Address }]) => !ips.includes(Address));
    const service = { ...fields, TaggedAddresses: Object.fromEntries(kept) };
    // The check is sent too. If the hook removes the instance just now, it would come back with none and count as passing.
    const entry = { node: { Node: instance.node }, service, check: checkOf(state, instance) };
    const keepOthers = async (): Promise<never[]> => [];
    await this.apply(state, [entry], signal, keepOthers);
  }

  protected override record(owner: Owner, changes: Changes): void {
    const before = claimsOf(owner.instances);
    super.record(owner, changes);
    const now = claimsOf(owner.instances);
    // Consul gives instances and addresses back in an order of its own.
    if (before.length === now.length && areSameClaims(before, now)) return;
    for (const { name } of [...before, ...now]) this.#onAddressChange(name, before.length === 0);
  }
}
