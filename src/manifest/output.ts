import type { PatchOperation } from '../inject/patch.ts';
import type { Format, ManifestDocument } from './documents.ts';
import { editYaml } from './edit-yaml.ts';
import { type ManifestObject, type ManifestWorkload, objectsIn, titleOfDocument } from './objects.ts';
import { applyChanges, type Change } from './patch-value.ts';
import type { Report } from './report.ts';
import { fromData, type Value } from './value.ts';
import { writeJson } from './write-json.ts';
import { writeYaml } from './write-yaml.ts';

export type Patches = Map<ManifestWorkload, PatchOperation[]>;

function changesByDocument(patches: Patches): Map<ManifestDocument, Change[]> {
  const changes = new Map<ManifestDocument, Change[]>();
  for (const [{ document, podPath: path }, patch] of patches) {
    if (patch.length > 0 && !changes.get(document)?.push({ path, patch })) changes.set(document, [{ path, patch }]);
  }
  return changes;
}

function rewriteJson(text: string, root: Value): string {
  const [, lineBreak = '\n', step = ''] = /^\s*\{[ \t]*(\r?\n)([ \t]*)/.exec(text) ?? [];
  return writeJson(root, step).replaceAll('\n', lineBreak) + text.slice(text.trimEnd().length);
}

function writeDocument(document: ManifestDocument, changes: Change[], format: Format): string {
  const { root, text, line } = document;
  if (!root || (format === document.format && changes.length === 0)) return text;
  if (document.format === 'yaml') return editYaml(text, line, changes);
  const changed = applyChanges(root, changes);
  return format === 'json' ? rewriteJson(text, changed) : writeYaml(changed);
}

function withOwnKind({ value, apiVersion, kind }: ManifestObject): Value {
  if (value.kind !== 'map' || kind === '') return value;
  return {
    ...value,
    entries: new Map([['apiVersion', fromData(apiVersion)], ['kind', fromData(kind)], ...value.entries]),
  };
}

/** Several documents become one List, which both kubectl and any JSON parser take. */
function convertToJson(documents: ManifestDocument[], changes: Map<ManifestDocument, Change[]>): string {
  const roots = documents.flatMap((document) =>
    document.root ? { document, root: applyChanges(document.root, changes.get(document) ?? []) } : [],
  );
  if (roots.length === 1 && roots[0]) return `${writeJson(roots[0].root)}\n`;
  const items = roots.flatMap(({ document, root }) => objectsIn(document, root)).map(withOwnKind);
  const entries = new Map<string, Value>([
    ['apiVersion', fromData('v1')],
    ['kind', fromData('List')],
    ['items', { kind: 'list', items }],
  ]);
  return `${writeJson({ kind: 'map', entries })}\n`;
}

/** What must go between two documents that did not follow each other in one file of this form. */
function separator(before: string, after: string, format: Format): string {
  const lineBreak = /[\r\n]$/.test(before) ? '' : '\n';
  return format === 'json' || /^---\s/.test(after) ? lineBreak : `${lineBreak}---\n`;
}

/**
 * The manifests, patched. With no `wanted` form it is JSON if all the input was, and otherwise YAML. The text comes in
 * parts, since joining them would take their memory again.
 */
export function writeManifests(
  documents: ManifestDocument[],
  patches: Patches,
  wanted: Format | undefined,
  report: Report,
): string[] {
  const changes = changesByDocument(patches);
  const isAllJson = documents.length > 0 && documents.every(({ format }) => format === 'json');
  const format = wanted ?? (isAllJson ? 'json' : 'yaml');
  if (format === 'json' && !isAllJson) return [convertToJson(documents, changes)];
  const parts: string[] = [];
  for (const document of documents) {
    try {
      const text = writeDocument(document, changes.get(document) ?? [], format);
      const before = parts.at(-1);
      if (before && (document.opensFile || document.format !== format)) parts.push(separator(before, text, format));
      parts.push(text);
    } catch (error) {
      report.addError(document.file, error, titleOfDocument(document));
    }
  }
  return parts;
}
