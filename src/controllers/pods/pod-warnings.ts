import { type EventRecorder, serviceReference } from '../../kube/event-recorder.ts';
import { CONSUL_PREFIX } from '../../mesh/keys.ts';
import type { MeshPod } from '../../mesh/pods/mesh-pod.ts';
import { aboutWorkload, eventReasonOf, type Notice } from '../../mesh/routing/notices.ts';
import type { RoutedName } from '../routes/routes.ts';
import { OngoingEvents } from '../catalog/ongoing-events.ts';
import { isNamedLike, shortNameIn } from '../../mesh/namespaces/names.ts';
import type { PodState } from './pod-state.ts';
import { referenceTo } from '../../mesh/pods/watched-pod.ts';

/** Records a pod's Warning Events about problems that last until someone acts. */
export class PodWarnings {
  readonly #events: EventRecorder;
  readonly #ongoing: OngoingEvents;

  constructor(events: EventRecorder) {
    this.#events = events;
    this.#ongoing = new OngoingEvents(events);
  }

  warn({ identity }: PodState, reason: string, message: string): void {
    this.#ongoing.add(identity.uid, referenceTo(identity), { reason, message, isWarning: true });
  }

  forget({ identity }: PodState): void {
    this.#ongoing.set(identity.uid, referenceTo(identity), []);
  }

  warnOfRouting(state: PodState, pod: MeshPod, names: RoutedName[]): void {
    for (const notice of names.flatMap(({ placement }) => placement.notices)) this.#report(state, pod, notice);
    const [first] = names;
    const late = pod.record.namedBy === 'fallback' ? first?.placement.services[0] : undefined;
    if (first && late && !isNamedLike(late, first.name)) {
      const message = `This pod was named ${shortNameIn(first.name, pod.namespace)} before Service ${late.name} selected it. Set ${CONSUL_PREFIX}connect-service, or restart it to have it named ${late.name}`;
      this.warn(state, 'ServiceNameDiffers', message);
    }
    for (const problem of pod.problems) this.warn(state, 'AnnotationIgnored', problem);
  }

  /** The Services get the Event too, since their callers' failures are what a user sees first. */
  #report({ identity }: PodState, { workload }: MeshPod, notice: Notice): void {
    const reason = eventReasonOf(notice);
    if (!this.#ongoing.add(identity.uid, referenceTo(identity), { ...notice, reason })) return;
    for (const service of notice.isWarning ? notice.services : []) {
      this.#events.record(serviceReference(service), 'Warning', reason, aboutWorkload(workload, notice));
    }
  }
}
