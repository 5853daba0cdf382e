import { inTurns } from './turns.ts';

const PART_LENGTH = 32 * 1024;

function endOfString(text: string, opening: number): number {
  for (let at = text.indexOf('"', opening + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (text[at - backslashes - 1] === '\\') backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return text.length;
}

/** Cuts a list's text into shorter lists, at commas that follow one of its objects. */
function* partsOf(text: string, partLength: number): Generator<string> {
  let start = 0;
  let depth = 0;
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === '"') at = endOfString(text, at);
    else if (character === '[' || character === '{') depth++;
    else if (character === ']' || character === '}') depth--;
    if (depth === 1 && at - start >= partLength && text.startsWith('},{', at)) {
      yield `${start > 0 ? '[' : ''}${text.slice(start, at + 1)}]`;
      start = at + 2;
    }
  }
  yield `${start > 0 ? '[' : ''}${text.slice(start)}`;
}

/**
 * Parses a JSON list of objects, or null, a part at a time, and keeps only what `project` makes of each. Ten thousand
 * tokens parsed at once would stop everything else for a tenth of a second.
 */
export async function parseListInTurns<T, V>(
  text: string,
  project: (item: T) => V,
  partLength = PART_LENGTH,
): Promise<V[]> {
  const kept: V[] = [];
  await inTurns(partsOf(text, partLength), (part) => {
    for (const item of (JSON.parse(part) as T[] | null) ?? []) kept.push(project(item));
  });
  return kept;
}
