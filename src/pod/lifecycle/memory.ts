/** By then most pods have started, and the code that only a start needs is garbage. */
const FIRST_MS = 5000;
const EVERY_MS = 120_000;

/** The launcher passes --expose-gc. Only this kind of collection returns the heap's free pages to the system. */
declare const gc: (options: { type: 'major'; execution: 'sync'; flavor: 'last-resort' }) => void;

/** V8 collects old garbage only as its heap grows, which in a process that mostly waits would be never. */
export function keepReturningMemory(): void {
  const collect = (): void => gc({ type: 'major', execution: 'sync', flavor: 'last-resort' });
  setTimeout(collect, FIRST_MS);
  setInterval(collect, EVERY_MS);
}
