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
 * Moves each address one form towards the wanted one. Callers keep a way to it in every form, and neighbouring forms
 * differ by one kind of write, so that the address is never both virtual and directly dialled.
 *
 * `isRendered` says that the catalog has an address's present form, without which the address stays as it is.
 * `hasHeldPods` says that some pods may have yet to leave rotation, so that no new address may come with a pod's write.
 */
export function nextAddresses(
  current: StoredAddress[],
  wanted: WantedAddress[],
  { isRendered, hasHeldPods }: { isRendered: (address: StoredAddress) => boolean; hasHeldPods: boolean },
): StoredAddress[] {
  // An instance has room for one virtual address.
  const arePodsTaken = (ip: string): boolean =>
    current.some((other) => other.ip !== ip && (isOnPods(other.form) || isOnPods(other.from)));
  const moved = current.flatMap((address): StoredAddress[] => {
    if (address.from && !isRendered(address)) return [address];
    const { from: _, form, ...rest } = address;
    // It has left the catalog, but running proxies may have yet to forget it as a manual virtual IP.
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
 * Takes in the virtual addresses that the name's pods have in the catalog, where the route does not know them to. That
 * is how a route begins after an upgrade, and how it meets a restored snapshot. They leave in the usual steps.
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

/** Takes in the address entries that the route does not know of, as after a restored snapshot or the loss of the route. */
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
