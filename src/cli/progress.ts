import type { Clock } from '../runtime/clock.ts';

const CLEAR_LINE = '\r\x1b[K';
const REDRAW_MS = 100;
/** When the output is not a terminal, progress is printed this often, so a shorter run prints none. */
const LOG_LINE_MS = 5000;

/** Shows how many `things` are read. On a terminal it is one line, which goes when all are. */
export function progressOn(
  stream: NodeJS.WriteStream,
  clock: Clock,
  things: string,
): (done: number, total: number) => void {
  let shownAt = 0;
  return (done, total) => {
    const text = `Read ${done} of ${total} ${things}`;
    if (done === total) {
      if (stream.isTTY) stream.write(CLEAR_LINE);
      return;
    }
    if (done > 0 && clock.now() - shownAt < (stream.isTTY ? REDRAW_MS : LOG_LINE_MS)) return;
    shownAt = clock.now();
    if (stream.isTTY) stream.write(CLEAR_LINE + text);
    else if (done > 0) stream.write(`${text}\n`);
  };
}
