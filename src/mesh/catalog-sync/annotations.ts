import { InvalidValue, quote } from '../../runtime/errors.ts';
import { checkMetaPair } from '../annotations/read.ts';
import { SERVICE_META_PREFIX } from '../annotations/table.ts';
import { isReservedName } from '../catalog/names.ts';
import { CONSUL_PREFIX, META } from '../keys.ts';
import { parseShareWith, SHARE_WITH_ANNOTATION } from '../owners/share-with.ts';
import { parseBool, parsePortNumber, wholeNumber } from '../values/scalars.ts';
import { parseConsulName, parseTags } from '../values/syntax.ts';
import { SYNC_ANNOTATION, SYNC_META } from './marks.ts';

const NAME_ANNOTATION = `${CONSUL_PREFIX}service-name`;
const TAGS_ANNOTATION = `${CONSUL_PREFIX}service-tags`;
const OWN_META = new Set<string>([...Object.values(META), SYNC_META.namespace, SYNC_META.service]);
/** Consul allows 64 pairs. An instance also has the keys of `SYNC_META` and the two marks. */
export const MAX_FREE_META = 64 - Object.keys(SYNC_META).length - 2;

/** What a Service's annotations ask of catalog sync. One with a bad value is left out, and named in `problems`. */
export interface SyncOptions {
  sync?: boolean;
  name?: string;
  hasBadName: boolean;
  /** The default port: a number, or the name of one of the Service's ports. */
  port?: number | string;
  tags: string[];
  meta: Record<string, string>;
  weight?: number;
  /** The other namespaces whose Services may have the same name. */
  sharedWith: string[];
  problems: string[];
}

function parseName(text: string): string {
  if (isReservedName(text.toLowerCase()))
    throw new InvalidValue(`${quote(text)} is kept for Consul's servers or proxies`);
  return parseConsulName(text);
}

function parsePort(text: string, portNames: string[]): number | string {
  if (/^\d+$/.test(text)) return parsePortNumber(text);
  if (text && portNames.includes(text)) return text;
  throw new InvalidValue(`${quote(text)} is neither a number nor the name of one of this Service's ports`);
}

/** A list with one tag on each line is the usual cause. No DNS query could ask for such a tag. */
function checkTag(tag: string): string {
  if (!/\p{Cc}/u.test(tag)) return tag;
  throw new InvalidValue(
    `the tag ${quote(tag)} holds a line break or another control character; separate tags by commas`,
  );
}

export function readSyncOptions(annotations: Record<string, string>, portNames: string[]): SyncOptions {
  const problems: string[] = [];
  const read = <T>(key: string, parse: (text: string) => T): T | undefined => {
    const text = annotations[key];
    try {
      return text === undefined ? undefined : parse(text);
    } catch (error) {
      if (!(error instanceof InvalidValue)) throw error;
      problems.push(`${key}: ${error.message}`);
      return undefined;
    }
  };
  const meta: Record<string, string> = {};
  for (const key of Object.keys(annotations).filter((each) => each.startsWith(SERVICE_META_PREFIX))) {
    read(key, (text) => {
      const name = key.slice(SERVICE_META_PREFIX.length);
      if (OWN_META.has(name)) throw new InvalidValue('has no effect: the injector sets this key itself');
      checkMetaPair(name, text);
      if (Object.keys(meta).length === MAX_FREE_META) {
        throw new InvalidValue(`is more meta than Consul takes; keep to ${MAX_FREE_META} keys`);
      }
      meta[name] = text;
    });
  }
  const name = read(NAME_ANNOTATION, (text) => parseName(text.trim()));
  return {
    sync: read(SYNC_ANNOTATION, parseBool),
    name,
    hasBadName: name === undefined && NAME_ANNOTATION in annotations,
    port: read(`${CONSUL_PREFIX}service-port`, (text) => parsePort(text, portNames)),
    tags: parseTags(annotations[TAGS_ANNOTATION] ?? '').flatMap(
      (tag) => read(TAGS_ANNOTATION, () => checkTag(tag)) ?? [],
    ),
    meta,
    weight: read(`${CONSUL_PREFIX}service-weight`, wholeNumber(1, 65535)),
    sharedWith: parseShareWith(annotations[SHARE_WITH_ANNOTATION]).namespaces,
    problems,
  };
}
