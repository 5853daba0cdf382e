import { writeSync } from 'node:fs';
import type { Clock } from '../runtime/clock.ts';
import type { LogFields, Logger } from '../runtime/logger.ts';

const STDOUT = 1;

/** One JSON object a line, written at once, since these programs end with `process.exit`. */
export function lineLogger(command: string, clock: Clock): Logger {
  const at =
    (level: string) =>
    (fields: LogFields, msg: string): void => {
      const time = new Date(clock.now()).toISOString();
      try {
        writeSync(STDOUT, `${JSON.stringify({ level, time, command, ...fields, msg })}\n`);
      } catch {
        // A closed or full log must not stop the work.
      }
    };
  return { debug() {}, info: at('info'), warn: at('warn'), error: at('error') };
}
