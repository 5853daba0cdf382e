export interface Figure {
  what: string;
  ours: number;
  unit: string;
  /** What it is measured beside, in the same run. */
  beside?: { what: string; value: number };
  /** A ratio to `beside` if there is one, and else a value in `unit`. */
  atMost?: number;
}

export interface BenchCase {
  name: string;
  /** Takes minutes, or programs that are not installed, so it runs only when named. */
  onRequest?: boolean;
  run(): Promise<Figure[]>;
}
