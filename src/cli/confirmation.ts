import { once } from 'node:events';
import { createInterface } from 'node:readline';
import type { Terminal } from './command.ts';

/** Prints the question, and tells whether the answer is `yes`. The end of the input is a no. */
export async function isConfirmed(question: string, { stdin, stderr, signal }: Terminal): Promise<boolean> {
  stderr.write(question);
  const lines = createInterface({ input: stdin, signal });
  const [answer] = await Promise.race([once(lines, 'line'), once(lines, 'close')]);
  lines.close();
  if (!stdin.isTTY) stderr.write('\n');
  return String(answer).trim() === 'yes';
}
