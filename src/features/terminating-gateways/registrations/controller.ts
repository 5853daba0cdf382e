import { type Watch, watchOf } from '../../../kube/controller/controller.ts';
import type { Builder } from '../../../kube/controller/manager.ts';
import type { RegistrationContext } from './context.ts';
import { RegistrationReconciler } from './reconciler.ts';
import { claimsOf } from './resource.ts';

const CATALOG = 'catalog';

/** Keeps Consul's catalog true to this cluster's Registrations. A cluster that has none makes no call to Consul. */
export function addRegistrationController(builder: Builder, context: RegistrationContext): void {
  const { registrations, consulK8s, intervalMs } = context;
  const reconciler = new RegistrationReconciler(context);
  /** True while Consul is being resynced at intervals, which stops when there is no Registration left. */
  let isReading = false;

  const changes = watchOf(registrations, (now, before) => {
    if (before && before.uid !== now?.uid) reconciler.noteGone(before);
    // The first reading of Consul queues them all, in the background.
    if (!isReading) return [];
    const rivals = claimsOf(before).flatMap((claim) => registrations.claiming(claim));
    return [now, before, ...rivals].flatMap((registration) => registration?.name ?? []);
  });
  const queue = builder.controller({
    name: 'registration',
    watches: [changes],
    reconcile: (name, signal) => reconciler.reconcile(name, signal),
  });

  const handover: Watch = (enqueue) => consulK8s.onChange(() => enqueue(CATALOG));
  builder.controller({
    name: 'registration-read',
    startAfter: [registrations.synced],
    watches: [watchOf(registrations, () => (isReading ? [] : [CATALOG])), handover],
    resync: { keys: () => [CATALOG] },
    async reconcile(_, signal) {
      if (consulK8s.state !== 'absent' || reconciler.keys().length === 0) {
        isReading = false;
        return undefined;
      }
      // Changes during the first reading would ask for a second one.
      isReading = true;
      try {
        await reconciler.readConsul(signal);
      } finally {
        for (const name of reconciler.keys()) queue.add(name, 'background');
      }
      return { requeueAfterMs: intervalMs };
    },
  });
}
