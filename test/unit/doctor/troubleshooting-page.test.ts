import { readFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { CHECKS } from '../../../src/features/wiring.ts';
import { HOLE, messagesIn, messagesInSource } from '../../support/source-messages.ts';

const PAGE = readFileSync(new URL('../../../docs/tasks/troubleshooting.md', import.meta.url), 'utf8');
const MESSAGES = messagesInSource();

/** Ends a quote that gives only the start of its message. */
const CUT = ' […]';

/** A shorter start could belong to some later message by chance, and so hide a change. */
const MIN_FIXED_CHARACTERS_BEFORE_CUT = 20;

const codeSpansIn = (cell: string) => [...cell.matchAll(/`([^`]+)`/g)].map(([, span]) => span);

/** The rows of each section's table of messages, with each cell as its code spans. */
function messageTables() {
  const tables = new Map<string, string[][][]>();
  for (const section of PAGE.split(/^## /m)) {
    const table = section.split('\n\n').find((block) => block.startsWith('| Message |'));
    if (!table) continue;
    const [_headings, _rule, ...rows] = table.trim().split('\n');
    const cells = rows.map((row) => row.split(' | ').map(codeSpansIn));
    tables.set(section.slice(0, section.indexOf('\n')), cells);
  }
  return tables;
}

/** Why the quote does not stand for exactly one of the messages, if it does not. */
function problemWith(quote: string, messages: string[]) {
  if (!quote.endsWith(CUT)) return messages.includes(quote) ? undefined : 'no message has this text';
  const start = quote.slice(0, -CUT.length);
  if (start.replaceAll(HOLE, '').length < MIN_FIXED_CHARACTERS_BEFORE_CUT) return 'too little is quoted';
  const goesOn = (message: string) => message.startsWith(start) && /^\W/.test(message.slice(start.length));
  const { size } = new Set(messages.filter(goesOn));
  return size === 1 ? undefined : `${size} messages start with this text`;
}

describe('the troubleshooting page', () => {
  const tables = messageTables();

  it.for(['A call fails', 'Denials', 'Warnings', 'Init', 'Events', 'Leaving and healing', 'acl-init', 'doctor'])(
    'has a quote in each row under %s',
    (section) => {
      expect(tables.get(section).length).toBeGreaterThan(2);
      expect(tables.get(section).filter(([quotes]) => quotes.length === 0)).toEqual([]);
    },
  );

  it.for([...tables.keys()])('quotes under %s only what the source says', (section) => {
    const rows = tables.get(section);
    const judged = rows.flatMap(([quotes]) => quotes).map((quote) => [quote, problemWith(quote, MESSAGES)]);
    expect(judged.filter(([, problem]) => problem)).toEqual([]);
  });

  it("has a row for each of doctor's checks, in their order", () => {
    expect([...new Set(tables.get('doctor').flatMap(([, ids]) => ids))]).toEqual(CHECKS.map(({ id }) => id));
  });

  it('names only reasons that Events have', () => {
    const reasons = tables.get('Events').flatMap(([, named]) => named);
    expect(reasons.filter((reason) => !MESSAGES.includes(reason))).toEqual([]);
  });
});

describe('a quote', () => {
  const messages = messagesIn(`
    // the volume is missing from this pod
    const port = \`the port \${port} of this pod is taken; \` + 'move it';
    const first = 'the servers do not answer over TLS';
    const second = 'the servers do not answer at all';
  `);

  it.for(['the port … of this pod is taken; move it', 'the port … of this pod is taken […]'])(
    'may be "%s"',
    (quote) => {
      expect(problemWith(quote, messages)).toBeUndefined();
    },
  );

  it.for([
    ['the text of a comment', 'the volume is missing from this pod'],
    ['cut with no mark', 'the port … of this pod is taken'],
    ['cut within a word', 'the port … of this pod is take […]'],
    ['cut too early', 'the port … of […]'],
    ['given a hole where the message has fixed text', 'the port … is taken; move it'],
    ['the start of two messages', 'the servers do not answer […]'],
  ])('may not be %s', ([, quote]) => {
    expect(problemWith(quote, messages)).toBeDefined();
  });
});
