import { CST } from 'yaml';
import type { Allowance } from './limits.ts';
import { normalizeLines, tokensOf } from './yaml-lexer.ts';

/** The lexer takes CRLF as it is, which saves a copy of the text. */
const NEEDS_NORMALIZING = /\r(?!\n)|\uFEFF/;

/** Counts a document's tokens and values, and keeps none. Of valid YAML it never counts more values than the reader. */
export function measureYaml(source: string, line: number, allowance: Allowance): void {
  const brackets: string[] = [];
  let awaitsEntry = false;
  let previous = '';
  for (const token of tokensOf(NEEDS_NORMALIZING.test(source) ? normalizeLines(source) : source, line)) {
    const isContent = previous === CST.SCALAR;
    previous = isContent ? '' : token;
    if (isContent || /^[\s#]/.test(token)) continue;
    const isClosing = token === ']' || token === '}' || token === CST.FLOW_END;
    if (awaitsEntry && !isClosing) allowance.spend('values', 1, line);
    if (brackets.length === 0 && (token === '-' || token === ':')) allowance.spend('values', 1, line);
    // A pair in a flow list is a map of its own.
    if (token === ':' && brackets.at(-1) === '[') allowance.spend('values', 1, line);
    if (isClosing) brackets.pop();
    if (token === '[' || token === '{') brackets.push(token);
    awaitsEntry = token === '[' || token === '{' || token === ',';
  }
}
