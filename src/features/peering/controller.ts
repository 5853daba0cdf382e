import { VERSION_ANNOTATION } from '../../consul/peering-state.ts';
import { watchOf } from '../../kube/controller/controller.ts';
import type { SetUp } from '../../kube/controller/manager.ts';
import type { PeeringContext } from './context.ts';
import { reconcilePeering } from './reconciler.ts';
import { PEERING_KINDS, readResource } from './resource.ts';

/** Keeps Consul's peerings true to this cluster's PeeringAcceptors and PeeringDialers, and their status true to Consul. */
export function peeringController(context: PeeringContext): SetUp {
  return (builder) => {
    const caches = PEERING_KINDS.map((kind) =>
      builder.cache({
        resource: kind,
        // Only what users change is kept, so that the controller's own writes do not wake it.
        project(object) {
          const { name, uid, generation, isDeleting, migrates, annotations } = readResource(kind, object);
          return { name, uid, generation, isDeleting, migrates, version: annotations[VERSION_ANNOTATION] };
        },
      }),
    );
    const names = (): string[] => caches.flatMap((cache) => [...cache.values()].map(({ name }) => name));
    builder.controller({
      name: 'peering',
      watches: [
        ...caches.map((cache) => watchOf(cache, (now, before) => [now ?? before].flatMap((each) => each?.name ?? []))),
        (enqueue) => context.consulK8s.onChange(() => names().forEach((name) => enqueue(name))),
      ],
      backoff: { initialMs: 1000, maxMs: 15_000 },
      reconcile: (name, signal) => reconcilePeering(context, name, signal),
    });
  };
}
