import { CST, Lexer } from 'yaml';
import { countLineBreaks } from './encoding.ts';
import { LimitError, MAX_YAML_TOKEN_LENGTH, MAX_YAML_TOKENS, type Quota } from './limits.ts';

export interface Token {
  type: CST.TokenType | null;
  text: string;
  offset: number;
  /** The innermost `[` or `{` that is open before this token. */
  bracket: string | undefined;
}

/**
 * Kubernetes needs no indentation inside brackets or quotes, but YAML does, except at the top of a document. So a
 * new lexer is started at each such value, to which the value is the top of a document.
 */
function* lex(source: string): Generator<Token> {
  const brackets: string[] = [];
  let lexer = new Lexer().lex(source);
  let offset = 0;
  let isScalar = false;
  let mayRestart = true;
  for (let next = lexer.next(); !next.done; next = lexer.next()) {
    const text = next.value;
    const type: Token['type'] = isScalar ? 'scalar' : CST.tokenType(text);
    // These markers stand for no text. The scalar marker says that the next token is a plain or block scalar.
    const isMarker: boolean = !isScalar && (text === CST.SCALAR || text === CST.DOCUMENT || text === CST.FLOW_END);
    isScalar = isMarker && text === CST.SCALAR;
    if (isMarker) continue;
    const opensBracket = type === 'flow-seq-start' || type === 'flow-map-start';
    const isQuotedToLineEnd = type?.endsWith('quoted-scalar') && /[\r\n]/.test(source.charAt(offset + text.length));
    if (mayRestart && brackets.length === 0 && (opensBracket || isQuotedToLineEnd)) {
      lexer = new Lexer().lex(source.slice(offset));
      mayRestart = false;
      continue;
    }
    yield { type, text, offset, bracket: brackets.at(-1) };
    offset += text.length;
    if (type === 'newline') mayRestart = true;
    if (opensBracket) brackets.push(text);
    if (type === 'flow-seq-end' || type === 'flow-map-end') brackets.pop();
  }
}

/** The tokens of one document. Throws `LimitError` once there are too many, or one is too long. */
export function* tokensOf(source: string, line: number): Generator<Token> {
  let count = 0;
  for (const token of lex(source)) {
    if (token.text.length > MAX_YAML_TOKEN_LENGTH) {
      throw new LimitError('a YAML document has a value longer than 4 MiB, which Kubernetes would not take', line);
    }
    // A scalar counts twice, and each of its further lines once, in proportion to the memory that parsing takes.
    if (token.type !== 'newline') count += countLineBreaks(token.text);
    count += token.type === 'scalar' ? 2 : 1;
    if (count > MAX_YAML_TOKENS) {
      throw new LimitError('a YAML document has more than 2,000,000 tokens; split it up, or use JSON', line);
    }
    yield token;
  }
}

export function commentsIn(source: string): Token[] {
  const comments: Token[] = [];
  for (const token of lex(source)) if (token.type === 'comment') comments.push(token);
  return comments;
}

/** Charges a document's values to the quota without parsing it. Valid YAML is never charged more than it holds. */
export function countYamlValues(source: string, line: number, quota: Quota): void {
  let expectsEntry = false;
  for (const { type, bracket } of tokensOf(source, line)) {
    if (type === 'space' || type === 'newline' || type === 'comment') continue;
    if (expectsEntry && type !== 'flow-seq-end' && type !== 'flow-map-end') quota.charge('values', 1, line);
    // In a flow list, a pair such as `a: b` is a map of its own.
    if (type === 'seq-item-ind' || (type === 'map-value-ind' && bracket !== '{')) quota.charge('values', 1, line);
    expectsEntry = type === 'flow-seq-start' || type === 'flow-map-start' || type === 'comma';
  }
}
