import type { EventRecorder } from '../../kube/event-recorder.ts';
import { CONSUL_PREFIX } from '../../mesh/keys.ts';
import type { MeshPod } from '../../mesh/pods/mesh-pod.ts';
import { aboutWorkload, eventReasonOf, type Notice } from '../../mesh/routing/notices.ts';
import type { Placement } from '../../mesh/routing/placement.ts';
import type { Grant } from '../addresses/handover.ts';
import { StandingEvents } from '../catalog/standing-events.ts';
import type { PodState } from './pod-state.ts';
import { referenceTo } from '../../mesh/pods/watched-pod.ts';

const CATALOG_UNREAD =
  "Its Service's address is withheld until the whole catalog has been read, as another name may have it; if this lasts, see the leader's log for why the sweep fails";

/** The Events of a pod that hold until someone acts. */
export class PodWarnings {
  readonly #events: EventRecorder;
  readonly #standing: StandingEvents;

  constructor(events: EventRecorder) {
    this.#events = events;
    this.#standing = new StandingEvents(events);
  }

  warn({ identity }: PodState, reason: string, message: string): void {
    this.#standing.add(identity.uid, referenceTo(identity), { reason, message, isWarning: true });
  }

  forget({ identity }: PodState): void {
    this.#standing.set(identity.uid, referenceTo(identity), []);
  }

  warnOfRouting(state: PodState, pod: MeshPod, names: (Grant & { name: string; placement: Placement })[]): void {
    for (const { placement, notices, lacksCatalog } of names) {
      for (const notice of [...placement.notices, ...notices]) this.#report(state, pod, notice);
      if (lacksCatalog) this.warn(state, 'AddressUnclaimed', CATALOG_UNREAD);
    }
    const [first] = names;
    const late = pod.record.namedBy === 'fallback' ? first?.placement.services[0]?.name : undefined;
    if (late !== undefined && late !== first?.name) {
      const message = `This pod was named ${first?.name} before Service ${late} selected it. Set ${CONSUL_PREFIX}connect-service, or restart it to have it named ${late}`;
      this.warn(state, 'ServiceNameDiffers', message);
    }
    for (const problem of pod.problems) this.warn(state, 'AnnotationIgnored', problem);
  }

  /** The Services get the Event too, since their callers' failures are what a user sees first. */
  #report({ identity }: PodState, { workload }: MeshPod, notice: Notice): void {
    const reason = eventReasonOf(notice);
    if (!this.#standing.add(identity.uid, referenceTo(identity), { ...notice, reason })) return;
    for (const { namespace, name, uid } of notice.isWarning ? notice.services : []) {
      const service = { apiVersion: 'v1', kind: 'Service', namespace, name, uid };
      this.#events.record(service, 'Warning', reason, aboutWorkload(workload, notice));
    }
  }
}
