import { type Holder, holderReference } from '../../mesh/owners/holders.ts';
import { nameWanted } from '../../mesh/owners/notices.ts';
import { nameAccessOf } from '../../mesh/owners/owner.ts';
import { MAX_SHARERS, parseShareWith, SHARE_WITH_ANNOTATION } from '../../mesh/owners/share-with.ts';
import type { Route } from '../../mesh/routing/route.ts';
import { quote } from '../../runtime/errors.ts';
import { OngoingEvents } from '../catalog/ongoing-events.ts';
import type { ControllerContext } from '../context.ts';

const warningOf = (reason: string, message: string): { reason: string; message: string; isWarning: true } => ({
  reason,
  message,
  isWarning: true,
});

function shareWithProblems({ shareWith }: Holder): string[] {
  const [first] = parseShareWith(shareWith).ignored;
  if (first === undefined) return [];
  return [
    `${SHARE_WITH_ANNOTATION}: ${quote(first)} is ignored; list at most ${MAX_SHARERS} namespaces by name, such as staging,test`,
  ];
}

/** Records Events on the service account or Service of a name's owner. */
export class OwnerWarnings {
  readonly #context: ControllerContext;
  readonly #ongoing: OngoingEvents;

  constructor(context: ControllerContext) {
    this.#context = context;
    this.#ongoing = new OngoingEvents(context.events);
  }

  warn({ name, owner, placements }: Route): void {
    const holders = owner ? this.#context.mesh.holders.of(name, owner) : [];
    const wanted = [...placements.keys()].flatMap((member) => {
      const access = nameAccessOf(owner, member);
      return access === 'kept' || access === 'refused' ? nameWanted(name, member.namespace, access) : [];
    });
    for (const holder of holders) {
      this.#ongoing.set(`${name} ${holder.kind} ${holder.name}`, holderReference(holder), [
        ...wanted.map((message) => warningOf('NameWanted', message)),
        ...shareWithProblems(holder).map((message) => warningOf('AnnotationIgnored', message)),
      ]);
    }
  }
}
