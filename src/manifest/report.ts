import type { Finding } from '../mesh/annotations/read.ts';
import { InputError, LimitError } from './limits.ts';
import { type Value, valueAt } from './value.ts';

export type Severity = 'error' | 'warning' | 'note';

export interface Diagnostic {
  file: string;
  line?: number;
  message: string;
}

export function describePlace({ file, line }: Omit<Diagnostic, 'message'>): string {
  return line === undefined ? file : `${file}:${line}`;
}

/** Points a finding at the nearest part of its path that `root` has, and shows a value that YAML has converted as it was written. */
export function locate(file: string, root: Value, { message, path = [] }: Finding): Diagnostic {
  const along = path.map((_, index) => valueAt(root, path.slice(0, index + 1)));
  const line = (along.findLast((value) => value?.line !== undefined) ?? root).line;
  const value = along.at(-1);
  const isConverted =
    value?.kind === 'scalar' &&
    typeof value.data !== 'string' &&
    value.spelling &&
    value.spelling !== String(value.data);
  return { file, line, message: isConverted ? `${message} (it is written as ${value.spelling})` : message };
}

/** Collects the errors, warnings and notes of a run, so that the user sees every problem at once. */
export class Report {
  readonly #diagnostics: (Diagnostic & { severity: Severity })[] = [];

  add(severity: Severity, diagnostic: Diagnostic): void {
    this.#diagnostics.push({ ...diagnostic, severity });
  }

  /**
   * Records an `InputError` against the file, and against the object of that title unless a limit was passed, which is
   * rarely one object's fault. Any other error is a bug, and is thrown again.
   */
  addError(file: string, error: unknown, title?: string): void {
    if (!(error instanceof InputError)) throw error;
    const message = title && !(error instanceof LimitError) ? `${title}: ${error.message}` : error.message;
    this.add('error', { file, line: error.line, message });
  }

  get hasErrors(): boolean {
    return this.#diagnostics.some(({ severity }) => severity === 'error');
  }

  /** One line each, in the form that editors and CI logs turn into links. */
  toString(): string {
    return this.#diagnostics
      .map((diagnostic) => `${describePlace(diagnostic)}: ${diagnostic.severity}: ${diagnostic.message}\n`)
      .join('');
  }
}
