import type { KubeClient } from '../../kube/client.ts';
import { LEASES, type ObjectName } from '../../kube/resources.ts';
import { OWN_PREFIX } from '../../mesh/keys.ts';
import type { Outage } from './outage.ts';

/** Keeps the latest outage for the next leader. It cannot be kept in Consul, which is down when it is written. */
export interface OutageStore {
  load(signal: AbortSignal): Promise<Outage | undefined>;
  save(outage: Outage, signal: AbortSignal): Promise<void>;
}

const ANNOTATION = `${OWN_PREFIX}consul-outage`;

function parseOutage(text = ''): Outage | undefined {
  try {
    const outage = JSON.parse(text) as Outage;
    const { beganAt, endedAt = 0, earlierMs, earlierCaughtUpAt = 0, earlierResetAt = 0, waitingSince = 0 } = outage;
    const times = [beganAt, endedAt, earlierMs, earlierCaughtUpAt, earlierResetAt, waitingSince];
    return times.every(Number.isFinite) ? outage : undefined;
  } catch {
    return undefined;
  }
}

/** Keeps the outage in an annotation of the leader's Lease. */
export function leaseOutageStore(kube: KubeClient, name: ObjectName): OutageStore {
  return {
    load: async (signal) => parseOutage((await kube.get(LEASES, name, signal))?.metadata?.annotations?.[ANNOTATION]),
    async save(outage, signal) {
      const lease = await kube.get(LEASES, name, signal);
      if (!lease) throw new Error(`there is no Lease ${name.name}`);
      const annotations = { ...lease.metadata?.annotations, [ANNOTATION]: JSON.stringify(outage) };
      await kube.update(LEASES, name, { ...lease, metadata: { ...lease.metadata, annotations } }, signal);
    },
  };
}
