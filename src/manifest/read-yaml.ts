import { CST, isAlias, isMap, isScalar, LineCounter, Parser } from 'yaml';
import type { Alias, ParsedNode, Scalar, YAMLMap } from 'yaml';
import { quote } from '../runtime/errors.ts';
import { type Allowance, BadInput, checkNesting } from './limits.ts';
import type { MapValue, ScalarValue, Value } from './value.ts';
import { normalizeLines, tokensOf } from './yaml-lexer.ts';
import { readInteger, readPlain } from './yaml-scalars.ts';
import { YamlTree } from './yaml-tree.ts';

export interface YamlComment {
  offset: number;
  text: string;
}

export interface ParsedYaml {
  /** With every line ended by LF. Offsets count in this. */
  text: string;
  contents: ParsedNode | null;
  comments: YamlComment[];
  lineAt(offset: number): number;
}

/** Characters whose tokens are held at once: few enough that they die young, which costs the collector nothing. */
const PART_LENGTH = 8192;
const TAG = 'tag:yaml.org,2002:';
const TEMPLATE_HINT = 'if this is a template, render it first';
/** Causes that the parser's own message would not lead anyone to. */
const HINTS: [sign: RegExp, hint: string][] = [
  [/^```/m, 'take out the ``` lines around it'],
  [/(?:^ *|:)\u00A0/m, 'it has no-break spaces, as text from a web page does; make them plain spaces'],
  [/^\/\//m, 'a comment starts with #, not //'],
  [/\{\{/, TEMPLATE_HINT],
];

/** Parses one document. The tokens are fed by hand, so that deep nesting is refused before it exhausts the stack. */
export function parseYaml(
  source: string,
  firstLine: number,
  { forEditing = false, partLength = PART_LENGTH } = {},
): ParsedYaml {
  const text = normalizeLines(source);
  const lines = new LineCounter();
  lines.addNewLine(0);
  const lineAt = (offset: number): number => firstLine + lines.linePos(offset).line - 1;
  const parser = new Parser(lines.addNewLine);
  const tree = new YamlTree(forEditing, (fault, offset) => {
    const hint = HINTS.find(([sign]) => sign.test(text))?.[1];
    const message = `this is not valid YAML: ${fault.slice(0, 200)}`;
    throw new BadInput(hint ? `${message}; ${hint}` : message, lineAt(offset));
  });
  const comments: YamlComment[] = [];
  let previous = '';
  let partEnd = partLength;
  for (const token of tokensOf(text, firstLine)) {
    if (token.startsWith('#') && previous !== CST.SCALAR) comments.push({ offset: parser.offset, text: token });
    previous = token;
    const given = [...parser.next(token)];
    for (const whole of given) tree.add(whole);
    // The stack also holds the document and the scalar being read.
    checkNesting(parser.stack.length - 2, firstLine + lines.lineStarts.length - 1);
    if (given.at(-1)?.type === 'error') break;
    if (parser.offset < partEnd) continue;
    tree.composeFinished(parser);
    if (tree.hasFault) break;
    partEnd = parser.offset + partLength;
  }
  for (const whole of parser.end()) tree.add(whole);
  return { text, contents: tree.finish(text.length), comments, lineAt };
}

export function isMergeKey(key: ParsedNode): boolean {
  return isScalar(key) && key.source === '<<' && (key.type === 'PLAIN' || key.tag === `${TAG}merge`);
}

/** The maps that a merge key brings in, the weakest first. */
export function mergedMaps(value: Value): MapValue[] {
  const maps = value.kind === 'list' ? value.items.toReversed() : [value];
  if (maps.every((map) => map.kind === 'map')) return maps;
  throw new BadInput('"<<" takes a map or a list of maps', value.line);
}

/** Kubernetes reads a key like any scalar and then prints it, so `y` becomes "true" and `0x10` becomes "16". */
export function keyText(key: Value): string {
  if (key.kind !== 'scalar') throw new BadInput(`a key is a map or a list; ${TEMPLATE_HINT}`, key.line);
  if (key.data === null) throw new BadInput('YAML reads a key as null; put it in quotes', key.line);
  return String(typeof key.data === 'number' ? (readInteger(key.spelling ?? '') ?? key.data) : key.data);
}

/** How much a value comes to with its aliases written out. */
interface Extent {
  values: number;
  characters: number;
  levels: number;
}

class YamlReader {
  readonly #parsed: ParsedYaml;
  readonly #allowance: Allowance;
  readonly #values: Map<ParsedNode, Value> | undefined;
  /** Undefined while the anchor's own value is being read. */
  readonly #anchors = new Map<string, (Extent & { value: Value }) | undefined>();
  readonly #sofar: Extent = { values: 0, characters: 0, levels: 0 };

  constructor(parsed: ParsedYaml, allowance: Allowance, values?: Map<ParsedNode, Value>) {
    this.#parsed = parsed;
    this.#allowance = allowance;
    this.#values = values;
  }

  read(node: ParsedNode | null, depth: number): Value {
    if (node === null) return { kind: 'scalar', data: null };
    const line = this.#parsed.lineAt(node.range[0]);
    const value = isAlias(node) ? this.#alias(node, depth, line) : this.#written(node, depth, line);
    this.#values?.set(node, value);
    return value;
  }

  #alias({ source: name }: Alias, depth: number, line: number): Value {
    const anchor = this.#anchors.get(name);
    if (!anchor) {
      const fault = this.#anchors.has(name) ? 'is inside its own anchor' : 'has no anchor before it in its document';
      throw new BadInput(`the alias ${quote(`*${name}`)} ${fault}`, line);
    }
    this.#allowance.spend('aliasedValues', anchor.values, line);
    this.#allowance.spend('aliasedText', anchor.characters, line);
    this.#count(anchor.values, anchor.characters, depth + anchor.levels, line);
    return anchor.value;
  }

  #count(values: number, characters: number, depth: number, line: number): void {
    checkNesting(depth, line);
    this.#sofar.values += values;
    this.#sofar.characters += characters;
    this.#sofar.levels = Math.max(this.#sofar.levels, depth);
  }

  #written(node: Exclude<ParsedNode, Alias>, depth: number, line: number): Value {
    if (!node.anchor) return this.#content(node, depth, line);
    const before = { ...this.#sofar };
    this.#anchors.set(node.anchor, undefined);
    this.#sofar.levels = depth;
    const value = this.#content(node, depth, line);
    const { values, characters, levels } = this.#sofar;
    const extent = {
      values: values - before.values,
      characters: characters - before.characters,
      levels: levels - depth,
    };
    this.#anchors.set(node.anchor, { value, ...extent });
    this.#sofar.levels = Math.max(levels, before.levels);
    return value;
  }

  #content(node: Exclude<ParsedNode, Alias>, depth: number, line: number): Value {
    this.#count(1, isScalar(node) ? node.source.length : 0, depth, line);
    if (isScalar(node)) return this.#scalar(node, line);
    this.#allowance.spend('values', node.items.length, line);
    if (isMap(node)) return this.#map(node, depth, line);
    return { kind: 'list', line, items: node.items.map((item) => this.read(item, depth + 1)) };
  }

  #scalar({ source, tag, type, range }: Scalar.Parsed, line: number): ScalarValue {
    if (tag === `${TAG}binary`) return { kind: 'scalar', line, data: Buffer.from(source, 'base64').toString() };
    const isTyped = tag ? ['bool', 'int', 'float', 'null'].includes(tag.replace(TAG, '')) : type === 'PLAIN';
    const data = isTyped ? readPlain(source) : source;
    if (Number.isNaN(data)) throw new BadInput(`Kubernetes has no number ${source}; put it in quotes`, line);
    if (typeof data !== 'string') return { kind: 'scalar', line, data, spelling: source };
    const written = this.#parsed.text.slice(range[0], range[1]);
    const isPortable = !tag && !type?.startsWith('BLOCK') && !written.includes('\n');
    return { kind: 'scalar', line, data, spelling: isPortable ? written : undefined };
  }

  /** For Kubernetes the later always wins, even a merge key over a key written above it. */
  #map({ items }: YAMLMap.Parsed, depth: number, line: number): MapValue {
    const entries = new Map<string, Value>();
    for (const pair of items) {
      const key = keyText(this.read(pair.key, depth + 1));
      const value = this.read(pair.value, depth + 1);
      if (!isMergeKey(pair.key)) entries.set(key, value);
      else for (const map of mergedMaps(value)) for (const entry of map.entries) entries.set(...entry);
    }
    return { kind: 'map', line, entries };
  }
}

/** An alias gives the very value of its anchor. `values`, if given, gets what each node stands for. */
export function readYaml(parsed: ParsedYaml, allowance: Allowance, values?: Map<ParsedNode, Value>): Value {
  return new YamlReader(parsed, allowance, values).read(parsed.contents, 0);
}
