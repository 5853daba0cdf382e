import { InvalidValue, quote } from '../../runtime/errors.ts';

/**
 * Quoted text, an escape or a class. RE2 and JavaScript read their insides differently, but each is one atom. The group
 * is the bracket that closes a class, and is empty if that is missing.
 */
const ATOM = /\\Q.*?(?:\\E|$)|\\[pPx]\{[\w^]*\}|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*(\]?)/gs;
/** How RE2 opens a group with a name or with flags, and how it sets flags alone. */
const GROUP_START = /\(\?(?:P?<\w+>|[imsU-]*:)/g;
const FLAGS = /\(\?[imsU-]+\)/g;

/**
 * Refuses the usual mistakes in an expression for RE2, which Envoy uses: brackets that do not pair, a repetition of
 * nothing, a look-around and a back-reference. It does not find every mistake.
 */
export function checkRe2(expression: string): void {
  const invalid = (cause: string): InvalidValue =>
    new InvalidValue(`Envoy reads ${quote(expression)} as an RE2 expression, and would refuse it: ${cause}`);
  const outline = expression
    .replace(ATOM, (_atom, classEnd: string | undefined, at: number) => {
      if (classEnd === '') throw invalid('close each bracket');
      // Followed by another digit, this is an octal code.
      if (/^\\[1-9](?![0-7])/.test(expression.slice(at, at + 3))) throw invalid('RE2 has no back-references');
      return 'x';
    })
    .replace(FLAGS, 'x')
    .replace(GROUP_START, '(')
    .replace(/[$^]/g, 'x');
  if (/\(\?<?[=!]/.test(outline)) throw invalid('RE2 has no look-ahead or look-behind');
  try {
    RegExp(outline);
  } catch {
    throw invalid('close each bracket, and put something before each *, + and ?');
  }
}
