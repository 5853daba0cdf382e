import { findPodPath, podPathOf, WORKLOAD_KINDS } from '../inject/workload-kinds.ts';
import { quote } from '../runtime/errors.ts';
import type { ManifestDocument } from './documents.ts';
import type { Quota } from './limits.ts';
import type { Report } from './report.ts';
import { isNull, type Path, textAt, type Value, valueAt } from './value.ts';

/** A Kubernetes object: a document, or an item of a List. */
export interface ManifestObject {
  document: ManifestDocument;
  path: Path;
  value: Value;
  apiVersion: string;
  kind: string;
}

export interface ManifestWorkload extends ManifestObject {
  /** The path from the document's root to the pod or pod template. */
  podPath: Path;
  pod: Value;
}

function* objectsAt(object: ManifestObject): Generator<ManifestObject> {
  const items = valueAt(object.value, ['items']);
  if (!object.kind.endsWith('List') || !(isNull(items) || items?.kind === 'list')) {
    yield object;
    return;
  }
  if (items?.kind !== 'list') return;
  for (const [index, value] of items.items.entries()) {
    // The API server leaves the kind out of the items of a typed list, such as a PodList.
    yield* objectsAt({
      document: object.document,
      path: [...object.path, 'items', index],
      value,
      apiVersion: textAt(value, 'apiVersion') ?? object.apiVersion,
      kind: textAt(value, 'kind') ?? object.kind.slice(0, -'List'.length),
    });
  }
}

/** The objects in a document, with Lists unpacked. Pass `root` to get those of the patched document. */
export function objectsIn(document: ManifestDocument, root = document.root): ManifestObject[] {
  if (!root) return [];
  const [apiVersion = '', kind = ''] = [textAt(root, 'apiVersion'), textAt(root, 'kind')];
  return [...objectsAt({ document, path: [], value: root, apiVersion, kind })];
}

export function nameOf({ value }: ManifestObject): string {
  return textAt(value, 'metadata', 'name') ?? textAt(value, 'metadata', 'generateName')?.replace(/[-.]+$/, '') ?? '';
}

/** Such as `Deployment/web`, and on one line whatever the name holds. */
export function titleOf(object: ManifestObject): string {
  return `${object.kind}/${JSON.stringify(nameOf(object).slice(0, 253)).slice(1, -1)}`.replace(/\/$/, '');
}

const KIND_LINE = /^kind: +["']?(\w{1,63})["']?(?=\s|$)/m;
/** Only a `name` at the first level of `metadata`, and not that of a label or an owner. */
const NAME_LINE = /^metadata:.*\r?\n(?=( +)\S)(?:\1.*\r?\n){0,200}?\1name: +["']?([\w.:-]{1,253})["']?(?=\s|$)/m;

/** The title of a document that cannot be read or written, as far as its lines show it. */
export function titleOfDocument({ text }: ManifestDocument): string | undefined {
  const kind = KIND_LINE.exec(text)?.[1];
  const name = NAME_LINE.exec(text)?.[2];
  return kind && name ? `${kind}/${name}` : undefined;
}

/** The kinds that a decision depends on. */
const READ_KINDS = [...WORKLOAD_KINDS, 'Service', 'Namespace', 'LimitRange'];

/** Why an object that looks like one of the kinds that we read is not treated as one. */
function reasonToSkip(object: ManifestObject, group: string): string | undefined {
  const { kind } = object;
  if (kind === '') return `${nameOf(object) ? quote(nameOf(object)) : 'this'} has no kind`;
  // A group with a dot is a custom resource's, which may use any name for its kinds.
  if (group.includes('.')) return undefined;
  const meant = READ_KINDS.find((known) => known !== kind && known.toLowerCase() === kind.toLowerCase());
  if (meant) return `${titleOf(object)} needs its kind written as ${meant}`;
  const expectedGroup = ['', 'apps', 'batch'].find((candidate) => podPathOf(candidate, kind));
  if (expectedGroup === undefined) return undefined;
  if (expectedGroup === group) return `${titleOf(object)} has no pod template`;
  return `${titleOf(object)} needs apiVersion ${expectedGroup && `${expectedGroup}/`}v1`;
}

export function findWorkloads(objects: ManifestObject[], quota: Quota, report: Report): ManifestWorkload[] {
  const workloads: ManifestWorkload[] = [];
  for (const object of objects) {
    const { document, value, apiVersion, kind } = object;
    const place = { file: document.file, line: value.line ?? document.line };
    const group = apiVersion.slice(0, Math.max(apiVersion.indexOf('/'), 0));
    const path = findPodPath(group, kind, (keys) => valueAt(value, keys) !== undefined);
    const pod = path && valueAt(value, path);
    if (value.kind !== 'map') {
      const found =
        value.kind === 'list' ? 'a list; put its items in a List, or in documents of their own' : 'a lone value';
      report.add('error', {
        ...place,
        message: `expected a Kubernetes object, with apiVersion and kind, but found ${found}`,
      });
    } else if (pod && !isNull(pod)) {
      quota.charge('workloads', 1, place.line);
      workloads.push({ ...object, podPath: [...object.path, ...path], pod });
    } else {
      const reason = reasonToSkip(object, group);
      if (reason) report.add('warning', { ...place, message: `${reason}, so it is left as it is` });
    }
  }
  return workloads;
}
