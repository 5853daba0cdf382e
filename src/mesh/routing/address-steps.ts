import { ADDRESS_FORMS, type AddressForm, isOnPods, type StoredAddress } from './stored-route.ts';

/** An address as the route wants it in the end. */
export type WantedAddress = Pick<StoredAddress, 'ip' | 'namespace' | 'service' | 'port'> & { form: AddressForm };

/** An address entry that the catalog has. */
export type FoundEntry = { ip: string; form: 'entry' | 'direct' };

function formTowards(form: AddressForm, wanted: AddressForm): AddressForm {
  const position = ADDRESS_FORMS.indexOf(form);
  return ADDRESS_FORMS[position + Math.sign(ADDRESS_FORMS.indexOf(wanted) - position)] ?? wanted;
}

/**
 * Moves each address one step along `ADDRESS_FORMS`, towards its wanted form. Callers can reach an address in every
 * form, and each step is one kind of write, so the address is never both virtual and directly dialled.
 *
 * `isRendered`: the catalog has the address's present form. Until then the address does not move.
 *
 * `hasHeldPods`: some pods may still have to leave rotation, so a new address starts as an address entry and not on the
 * pods.
 */
export function nextAddresses(
  current: StoredAddress[],
  wanted: WantedAddress[],
  { isRendered, hasHeldPods }: { isRendered: (address: StoredAddress) => boolean; hasHeldPods: boolean },
): StoredAddress[] {
  // An instance has room for only one virtual address.
  const arePodsTaken = (ip: string): boolean =>
    current.some((other) => other.ip !== ip && (isOnPods(other.form) || isOnPods(other.from)));
  const moved = current.flatMap((address): StoredAddress[] => {
    if (address.from && !isRendered(address)) return [address];
    const { from: _, form, ...rest } = address;
    // A withdrawn address is dropped, unless running proxies may still have it as a manual virtual IP.
    if (!form) return rest.isManual ? [rest] : [];
    const goal = wanted.find(({ ip }) => ip === address.ip);
    if (!goal) return [{ ...rest, from: form }];
    const isBlocked = !isOnPods(form) && goal.form === 'pods' && arePodsTaken(goal.ip);
    const next = formTowards(form, isBlocked ? 'entry' : goal.form);
    return [{ ...rest, ...goal, form: next, ...(next !== form && { from: form }) }];
  });
  const added = wanted
    .filter(({ ip }) => !moved.some((address) => address.ip === ip))
    .map((goal) =>
      goal.form === 'pods' && (hasHeldPods || arePodsTaken(goal.ip)) ? { ...goal, form: 'entry' as const } : goal,
    );
  return [...moved, ...added];
}

/**
 * Adopts the virtual addresses that the name's pods have in the catalog and the stored route lacks, as after an upgrade
 * or a restored snapshot. Those that are not wanted are then withdrawn in the usual steps.
 */
export function withFoundOnPods(current: StoredAddress[], found: string[]): StoredAddress[] {
  const unknown = found.filter((ip) => !current.some((address) => address.ip === ip && mayBeOnPods(address)));
  const taken = unknown.map((ip): StoredAddress => {
    const { namespace = '', service = '', port = 0, form } = current.find((address) => address.ip === ip) ?? {};
    const forms = form ? ({ form: 'pods-and-entry', from: 'pods' } as const) : ({ form: 'pods' } as const);
    return { ip, namespace, service, port, ...forms, isManual: true };
  });
  return [...current.filter(({ ip }) => !unknown.includes(ip)), ...taken];
}

/** Adopts the address entries that the stored route lacks, as after a restored snapshot or the loss of the route. */
export function withFoundEntries(current: StoredAddress[], found: FoundEntry[]): StoredAddress[] {
  const taken = found.flatMap(({ ip, form }): StoredAddress[] => {
    const known = current.find((address) => address.ip === ip);
    if (!known) return [{ ip, namespace: '', service: '', port: 0, form }];
    return form === 'direct' && isOnPods(known.form) ? [{ ...known, form, from: undefined }] : [];
  });
  return [...current.filter(({ ip }) => !taken.some((address) => address.ip === ip)), ...taken];
}

export function mayBeOnPods({ form, from }: StoredAddress): boolean {
  return form === undefined || isOnPods(form) || isOnPods(from);
}
