import { type Event, EVENT_ID, parseEvents, YAMLException } from 'js-yaml';
import { countLineBreaks } from './encoding.ts';
import { checkNesting, InputError, MAX_NESTING_DEPTH } from './limits.ts';
import { type Token, tokensOf } from './yaml-tokens.ts';

export interface ParsedYaml {
  /** The document with every line ended by LF. All offsets refer to this text. */
  text: string;
  firstLine: number;
  events: Event[];
}

export const TEMPLATE_HINT = 'if this is a template, render it first';
/** Common causes that the parser's own message would not lead anyone to. */
const HINTS: [sign: RegExp, hint: string][] = [
  [/^```/m, 'take out the ``` lines around it'],
  [/(?:^ *|:)\u00A0/m, 'it has no-break spaces, as text from a web page does; make them plain spaces'],
  [/^\/\//m, 'a comment starts with #, not //'],
  [/\{\{/, TEMPLATE_HINT],
];

/** Ends every line with LF, and drops the byte order marks that files joined with `cat` have in the middle. */
export function normalizeLines(source: string): string {
  // Long text is converted in pieces, because one `replace` would hold a list of all its matches.
  const pieces = source.includes('\r') ? source.match(/.{1,65536}\n?/gs) : undefined;
  const text = pieces?.map((piece) => piece.split(/\r\n?/).join('\n')).join('') ?? source;
  return text.replace(/(^|\n)\uFEFF/g, '$1');
}

/**
 * Kubernetes takes two things that the parser refuses: lines inside brackets or quotes that are not indented, and a
 * comment with no space before it. The parser is given spaces for those breaks, tabs and comments, so offsets hold.
 */
function forParser({ type, text, offset, bracket }: Token, source: string): string {
  if (type === 'comment') return bracket || /\S/.test(source.charAt(offset - 1)) ? ' '.repeat(text.length) : text;
  return bracket || type?.endsWith('quoted-scalar') ? text.split(/[\n\t]/).join(' ') : text;
}

/** Lexing takes longer than parsing, so only a document that the parser refuses is lexed. */
function eventsOf(text: string, firstLine: number): Event[] {
  // The parser's own limit only protects its stack. The exact limit is checked as the events are read.
  const options = { maxDepth: 2 * MAX_NESTING_DEPTH };
  try {
    return parseEvents(text, options);
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    return parseEvents(Array.from(tokensOf(text, firstLine), (token) => forParser(token, text)).join(''), options);
  }
}

/** Parses one document with js-yaml, whose events take a fraction of the memory of the `yaml` package's trees. */
export function parseYaml(source: string, firstLine: number): ParsedYaml {
  const text = normalizeLines(source);
  try {
    const events = eventsOf(text, firstLine);
    const [first, second] = events.filter((event) => event.type === EVENT_ID.DOCUMENT);
    // Unlike Kubernetes, the parser takes an indented `---` for the start of a document.
    if (second || (first?.explicitStart && !/^---/m.test(text))) {
      YAMLException.throwAt(text, Math.max(text.search(/ ---\s/), 0), '"---" must start its line');
    }
    return { text, firstLine, events };
  } catch (error) {
    if (!(error instanceof YAMLException)) throw error;
    const line = firstLine + countLineBreaks(text.slice(0, error.mark?.position));
    if (error.reason.includes('maxDepth')) checkNesting(Number.POSITIVE_INFINITY, line);
    const hint = HINTS.find(([sign]) => sign.test(text))?.[1];
    throw new InputError(`this is not valid YAML: ${error.reason.slice(0, 200)}${hint ? `; ${hint}` : ''}`, line);
  }
}
