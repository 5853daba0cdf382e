import { Lexer } from 'yaml';
import { MOST_YAML_TOKENS, OverLimit } from './limits.ts';

/** Members that the package keeps private. A test of under-indented input shows if a release changes them. */
declare class OpenLexer {
  indentNext: number;
  lex(source: string): Generator<string>;
  parseFlowCollection(): Generator<string, unknown>;
  parseQuotedScalar(): Generator<string, unknown>;
}

/** Kubernetes asks for no indentation inside brackets or quotes, and many a manifest has none there. */
class LenientLexer extends (Lexer as unknown as typeof OpenLexer) {
  override parseFlowCollection(): Generator<string, unknown> {
    return this.#atAnyIndent(super.parseFlowCollection());
  }

  override parseQuotedScalar(): Generator<string, unknown> {
    return this.#atAnyIndent(super.parseQuotedScalar());
  }

  *#atAnyIndent(step: Generator<string, unknown>): Generator<string, unknown> {
    const { indentNext } = this;
    this.indentNext = 0;
    const next = yield* step;
    this.indentNext = indentNext;
    return next;
  }
}

/** Counted before any is parsed, since parsing is what takes the memory. */
export function tokensOf(text: string, firstLine: number): string[] {
  const tokens: string[] = [];
  for (const token of new LenientLexer().lex(text)) {
    if (tokens.push(token) > MOST_YAML_TOKENS) {
      throw new OverLimit('a YAML document has more than 2,000,000 tokens; split it up, or use JSON', firstLine);
    }
  }
  return tokens;
}
