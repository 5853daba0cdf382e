import {
  INJECTED,
  MANAGED_BY,
  RECORD_ANNOTATION,
  STATUS_KEY,
  TOKEN_LOST_ANNOTATION,
  VERSION_ANNOTATION,
} from '../../mesh/keys.ts';
import type { Plan } from '../plan/plan.ts';
import type { Part } from './part.ts';

type TextMap = Record<string, string>;

function marksOf({ metrics, options }: Plan): TextMap {
  // The version is one that consul-k8s cannot parse, which keeps its controller from taking the pod for a legacy one.
  const marks: TextMap = { [STATUS_KEY]: INJECTED, [VERSION_ANNOTATION]: MANAGED_BY };
  if (metrics) {
    marks['prometheus.io/scrape'] = 'true';
    marks['prometheus.io/port'] = String(options.prometheusScrapePort);
    marks['prometheus.io/path'] = options.prometheusScrapePath;
    if (metrics.tls) marks['prometheus.io/scheme'] = 'https';
  }
  return marks;
}

function withdraw(map: TextMap | undefined, replaced: [string, string | null][]): TextMap | undefined {
  const entries = new Map(Object.entries(map ?? {}));
  for (const [key, was] of replaced) {
    if (was === null) entries.delete(key);
    else entries.set(key, was);
  }
  return entries.size > 0 ? Object.fromEntries(entries) : undefined;
}

const ALWAYS_WRITTEN = [STATUS_KEY, VERSION_ANNOTATION, RECORD_ANNOTATION, TOKEN_LOST_ANNOTATION];

/** The labels and annotations that we write, the record aside. */
export const marks: Part = {
  add({ metadata }, plan, undo) {
    const ours = marksOf(plan);
    const { annotations, labels } = metadata;
    for (const key in ours) {
      const was = annotations?.[key];
      if (was != null || !ALWAYS_WRITTEN.includes(key)) (undo.annotations ??= {})[key] = was ?? null;
    }
    undo.statusLabel = labels?.[STATUS_KEY] ?? undefined;
    metadata.annotations = { ...annotations, ...ours };
    metadata.labels = { ...labels, [STATUS_KEY]: INJECTED };
  },

  remove({ metadata }, { annotations = {}, statusLabel }) {
    const absent = ALWAYS_WRITTEN.map((key): [string, null] => [key, null]);
    metadata.annotations = withdraw(metadata.annotations, [...absent, ...Object.entries(annotations)]);
    metadata.labels = withdraw(metadata.labels, [[STATUS_KEY, statusLabel ?? null]]);
  },
};
