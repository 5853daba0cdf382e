/** The calls that no intention decides, which a default of allow lets in. */
import { listEntries } from '../../consul/config-entries.ts';
import { hiddenByAcls } from '../../consul/catalog.ts';
import type { ConsulClient } from '../../consul/client.ts';
import { textAt, valuesAt } from '../../mesh/config-entries/spec-fields.ts';
import { groupBy } from '../../runtime/group-by.ts';
import type { Intention } from '../intention.ts';
import type { NameSpelling } from '../name-spelling.ts';
import { describeIntention, originOf } from './intentions-in-force.ts';

/** Gives the peers to which a name is exported. */
export async function readExports(consul: ConsulClient, signal: AbortSignal): Promise<(name: string) => string[]> {
  const answer = await listEntries(consul, 'exported-services', signal);
  if (answer?.filtered) throw hiddenByAcls();
  const services = (answer?.body ?? []).flatMap((entry) => valuesAt(entry, 'services'));
  const byName = groupBy(services, (service) => textAt(service, 'name'));
  return (name) => {
    const consumers = [name, '*']
      .flatMap((each) => byName.get(each) ?? [])
      .flatMap((each) => valuesAt(each, 'consumers'));
    return [...new Set(consumers.flatMap((consumer) => textAt(consumer, 'peer') ?? []))];
  };
}

/** Whether the intention is about every service of a peer, or with '' of this cluster. */
export const coversAllOf = (origin: string, intention: Intention): boolean =>
  intention.SourceName === '*' && originOf(intention) === origin;

function decidesEveryRequest({ Permissions }: Intention): boolean {
  if (!Permissions?.length) return true;
  return Permissions.some(
    ({ HTTP, JWT }) => !JWT && HTTP?.PathPrefix === '/' && !HTTP.Methods?.length && !HTTP.Header?.length,
  );
}

/** What is left to the default. `deciding` are the intentions in force for one name, which is exported to `peers`. */
export function leftToDefault(deciding: Intention[], peers: string[], names: NameSpelling): string[] {
  if (!deciding.some((each) => coversAllOf('', each))) {
    return [
      'any service in the mesh may call it unless an intention denies that; consul-injector edges --intentions prints what default deny would need',
    ];
  }
  return [
    ...deciding
      .filter((each) => !decidesEveryRequest(each))
      .map((each) => `a request that matches no permission of ${describeIntention(each, names)} is let in`),
    ...peers
      .filter((peer) => !deciding.some((each) => coversAllOf(peer, each)))
      .map((peer) => `any service of the peer ${peer} may call it, as the source * covers no peer`),
  ];
}
