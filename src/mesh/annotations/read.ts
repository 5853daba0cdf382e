import { InvalidValue } from '../../runtime/errors.ts';
import type { NameScope } from '../namespaces/names.ts';
import { ANNOTATION_ENTRIES, type AnnotationValues, SERVICE_META_PREFIX } from './table.ts';
import { noEffectWarning } from './inert.ts';
import { META } from '../keys.ts';
import type { NamedPorts } from '../values/ports.ts';

export interface Finding {
  /** Names the annotation or field, so that it is understood without `path`. */
  message: string;
  /** Where in the pod, for pointing at a line of a file. */
  path?: (string | number)[];
}

/** Collected for the whole pod, so that the user learns of every problem at once. */
export interface Findings {
  /** Reasons to deny the pod, which could never start. */
  problems: Finding[];
  /** The pod is admitted, but may not behave as the user expects. */
  warnings: Finding[];
}

/** An annotation with an invalid value is reported, and left out of `values` and `meta`. */
interface ReadAnnotations extends Findings {
  values: AnnotationValues;
  meta: Record<string, string>;
}

/** Kubernetes allows this much for all of an object's annotations together, so no valid one is longer. */
const MAX_ANNOTATION_LENGTH = 256 * 1024;

const BY_KEY = new Map(ANNOTATION_ENTRIES.map(([name, annotation]) => [annotation.key, { name, annotation }]));
/** The keys that we set on a pod's instances. */
const OWN_META = new Set<string>(Object.values(META).filter((key) => key !== META.clusterIp));
/** Consul allows 64 meta pairs on a service, and some of them are ours. */
export const MAX_META = 64 - OWN_META.size;

export function annotationFinding(key: string, text: string): Finding {
  return { message: `${key}: ${text}`, path: ['metadata', 'annotations', key] };
}

export function checkMetaPair(key: string, value: string): void {
  if (!/^[\w-]{1,128}$/.test(key) || key.startsWith('consul-') || key === '__proto__') {
    throw new InvalidValue(
      'Consul refuses this key; use letters, digits, "-" and "_", and do not start with "consul-"',
    );
  }
  const bytes = Buffer.byteLength(value);
  if (bytes > 512) throw new InvalidValue(`the value has ${bytes} bytes; Consul takes at most 512`);
}

function readMeta(read: ReadAnnotations, key: string, text: string): void {
  const name = key.slice(SERVICE_META_PREFIX.length);
  if (name === '' || OWN_META.has(name)) {
    const reason = name === '' ? 'it names no key' : 'the injector sets this key itself';
    read.warnings.push(annotationFinding(key, `has no effect: ${reason}`));
    return;
  }
  checkMetaPair(name, text);
  if (Object.keys(read.meta).length === MAX_META) {
    throw new InvalidValue(`is more meta than Consul takes; keep to ${MAX_META} keys`);
  }
  read.meta[name] = text;
}

/** Matches both of our prefixes loosely, so that a misspelt annotation still gets a warning. */
export function hasConsulPrefix(key: string): boolean {
  return /^consul/i.test(key);
}

/** Parses each of a pod's annotations once. */
export function readAnnotations(
  annotations: Record<string, string>,
  ports: NamedPorts,
  scope?: NameScope,
): ReadAnnotations {
  const read: ReadAnnotations = { values: {}, meta: {}, problems: [], warnings: [] };
  for (const key in annotations) {
    if (!hasConsulPrefix(key)) continue;
    const text = annotations[key] ?? '';
    const known = BY_KEY.get(key);
    try {
      if (text.length > MAX_ANNOTATION_LENGTH)
        throw new InvalidValue(`is longer than ${MAX_ANNOTATION_LENGTH} characters`);
      if (known) {
        if (text === '' && !known.annotation.allowsEmpty) continue;
        (read.values as Record<string, unknown>)[known.name] = known.annotation.parse(text, ports, scope);
      } else if (key.startsWith(SERVICE_META_PREFIX)) {
        readMeta(read, key, text);
      } else {
        const notice = noEffectWarning(key);
        if (notice) read.warnings.push(annotationFinding(key, notice));
      }
    } catch (error) {
      if (!(error instanceof InvalidValue)) throw error;
      if (known?.annotation.warnIfInvalid) read.warnings.push(annotationFinding(key, `ignored: ${error.message}`));
      else read.problems.push(annotationFinding(key, error.message));
    }
  }
  return read;
}
