import type { Installation } from '../installation.ts';
import type { ChainReader } from './chains.ts';
import { blindSpots, type Evidence, unusedIntentions } from './intention-notes.ts';
import { type IntentionsManifest, intentionsAllowing } from './intentions.ts';
import { neededPairs } from './needed-pairs.ts';
import type { PresentIntentions } from './present-intentions.ts';

export interface Advice {
  manifests: IntentionsManifest[];
  notes: string[];
  /** Why applying the manifests would not be enough. */
  problems: string[];
}

/** All that `edges --intentions` has to say. */
export async function adviseIntentions(
  installation: Installation,
  present: PresentIntentions,
  evidence: Evidence,
  readChain: ChainReader,
): Promise<Advice> {
  const { survey, names } = evidence;
  const [pairs, routes] = await Promise.all([
    neededPairs(survey, present.routedNames, readChain),
    installation.reads.routes(),
  ]);
  const namespaceOf = (name: string): string => {
    const { owner, home, settings } = routes.get(name) ?? {};
    // A name that is only a splitter or a router has no owner, and belongs with that resource.
    return (owner ?? home ?? survey.callers.get(name))?.namespace || settings?.routedFrom || installation.namespace;
  };
  const { manifests, notes, problems } = intentionsAllowing(pairs, { present, names, namespaceOf });
  // An owner keeps its name between a CronJob's runs.
  const knownNames = routes.all().flatMap(({ name, owner }) => (owner ? name : []));
  return {
    manifests,
    notes: [
      ...notes,
      ...unusedIntentions(present.entries, pairs, evidence),
      ...blindSpots(evidence, knownNames),
      ...(installation.syncsConfigEntries
        ? []
        : ['config entries are turned off, so the injector will not sync these']),
    ],
    problems,
  };
}
