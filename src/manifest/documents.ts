import { countLineBreaks } from './encoding.ts';
import { type Allowance, BadInput, MIB, OverLimit } from './limits.ts';
import { JsonReader } from './read-json.ts';
import { parseYaml, readYaml } from './read-yaml.ts';
import type { Value } from './value.ts';
import { measureYaml } from './yaml-extent.ts';

export type Format = 'yaml' | 'json';

/** A file's documents, joined, are the file. */
export interface ManifestDocument {
  file: string;
  format: Format;
  line: number;
  opensFile: boolean;
  /** With the `---` before it, or the blanks after it. */
  text: string;
  /** Absent from a document of nothing but comments. */
  root?: Value;
}

const MARKER = /(?<=^|[\r\n])\uFEFF?(?:---(?=\s|$)|\.\.\.(?=\s|$)[^\r\n]*\r?\n?)/g;

function holdsOnlyDirectives(text: string): boolean {
  return /^%/m.test(text) && !/^[ \t]*[^\s#%]/m.test(text);
}

/** Like kubectl, cuts at the markers before it parses, so that an error in one document spoils no other. */
function* splitYaml(text: string): Generator<string> {
  let start = 0;
  for (const { 0: marker, index } of text.matchAll(MARKER)) {
    const isOpening = marker.endsWith('---');
    const part = text.slice(start, isOpening ? index : index + marker.length);
    if (part === '' || (isOpening && holdsOnlyDirectives(part))) continue;
    start += part.length;
    yield part;
  }
  if (start < text.length) yield text.slice(start);
}

export interface FileContents {
  documents: ManifestDocument[];
  faults: BadInput[];
}

function readYamlFile(file: string, whole: string, allowance: Allowance): FileContents {
  const contents: FileContents = { documents: [], faults: [] };
  let line = 1;
  for (const text of splitYaml(whole)) {
    allowance.spend('documents', 1, line);
    try {
      const root = readYaml(parseYaml(text, line), allowance);
      const isEmpty = root.kind === 'scalar' && root.data === null;
      contents.documents.push({
        file,
        format: 'yaml',
        line,
        opensFile: line === 1,
        text,
        root: isEmpty ? undefined : root,
      });
    } catch (error) {
      if (!(error instanceof BadInput) || error instanceof OverLimit) throw error;
      contents.faults.push(error);
    }
    line += countLineBreaks(text);
  }
  return contents;
}

function readJsonFile(file: string, whole: string, allowance: Allowance): ManifestDocument[] {
  const documents: ManifestDocument[] = [];
  const reader = new JsonReader(whole, allowance);
  while (reader.offset < whole.length) {
    const { offset, line } = reader;
    allowance.spend('documents', 1, line);
    const root = reader.read();
    reader.peek();
    documents.push({
      file,
      format: 'json',
      line,
      opensFile: offset === 0,
      text: whole.slice(offset, reader.offset),
      root,
    });
  }
  return documents;
}

const mayBeJson = (text: string): boolean => /^\s*[{[]/.test(text);
const looksLikeJson = (text: string): boolean => /^[\s[]*\{\s*"/.test(text) && !/^---/m.test(text);
/** YAML in flow style starts with a brace too, but is never as large as JSON can be. */
const canOnlyBeJson = (text: string): boolean => text.length > MIB && looksLikeJson(text);

/** Throws `OverLimit` for too many documents, values or tokens, at a small part of the memory that reading them takes. */
export function measureDocuments(text: string, allowance: Allowance): void {
  if (mayBeJson(text)) {
    try {
      const reader = new JsonReader(text, allowance, { keeps: false });
      while (reader.peek() !== undefined) {
        allowance.spend('documents', 1, reader.line);
        reader.read();
      }
      return;
    } catch (error) {
      if (!(error instanceof BadInput) || error instanceof OverLimit) throw error;
      if (canOnlyBeJson(text)) return;
    }
  }
  let line = 1;
  for (const part of splitYaml(text)) {
    allowance.spend('documents', 1, line);
    measureYaml(part, line, allowance);
    line += countLineBreaks(part);
  }
}

/** Throws `BadInput` where the file as a whole cannot be read. */
export function readDocuments(file: string, text: string, allowance: Allowance): FileContents {
  if (!mayBeJson(text)) return readYamlFile(file, text, allowance);
  try {
    return { documents: readJsonFile(file, text, allowance), faults: [] };
  } catch (error) {
    if (!(error instanceof BadInput) || error instanceof OverLimit || canOnlyBeJson(text)) throw error;
    const asYaml = readYamlFile(file, text, allowance);
    if (looksLikeJson(text) && asYaml.faults.length > 0) throw error;
    return asYaml;
  }
}
