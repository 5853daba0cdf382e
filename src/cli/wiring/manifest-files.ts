import { createReadStream } from 'node:fs';
import { addAbortSignal } from 'node:stream';
import type { Manifests } from '../../manifest/decisions.ts';
import { type Format, type ManifestDocument, parseDocument, splitDocuments } from '../../manifest/documents.ts';
import { decodeText } from '../../manifest/encoding.ts';
import { InputError, LimitError, Quota } from '../../manifest/limits.ts';
import { findWorkloads, objectsIn, titleOfDocument } from '../../manifest/objects.ts';
import { type Patches, writeManifests } from '../../manifest/output.ts';
import type { Report } from '../../manifest/report.ts';
import { oneOf } from '../../mesh/values/scalars.ts';
import { messageOf, UsageError } from '../../runtime/errors.ts';
import type { ExitStatus, Terminal } from '../command.ts';
import { optional } from '../flags/flag.ts';

export const MANIFEST_OUTPUT_FLAG = optional('FORM', oneOf('yaml', 'json'), 'yaml or json', {
  shownDefault: "the input's form",
});

export interface ManifestInput extends Manifests {
  documents: ManifestDocument[];
}

const FILE_ERRORS: Record<string, string> = {
  ENOENT: 'there is no such file',
  EISDIR: 'this is a directory; name the files in it',
};

async function readBytes(operand: string, quota: Quota, { stdin, signal }: Terminal): Promise<Buffer> {
  try {
    const stream = operand === '-' ? stdin : createReadStream(operand);
    const chunks: Buffer[] = [];
    for await (const chunk of addAbortSignal(signal, stream)) {
      quota.charge('bytes', chunk.length);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  } catch (error) {
    signal.throwIfAborted();
    if (error instanceof InputError) throw error;
    const { code = '' } = error as NodeJS.ErrnoException;
    throw new InputError(FILE_ERRORS[code] ?? `cannot read it: ${messageOf(error)}`);
  }
}

/** Checks all the files against the limits before any is parsed. Past a limit it gives no documents. */
async function splitFiles(operands: string[], terminal: Terminal, report: Report): Promise<ManifestDocument[]> {
  const quota = new Quota();
  const files: ManifestDocument[][] = [];
  for (const operand of operands) {
    const file = operand === '-' ? '<stdin>' : operand;
    try {
      files.push(splitDocuments(file, decodeText(await readBytes(operand, quota, terminal)), quota));
    } catch (error) {
      report.addError(file, error);
      if (error instanceof LimitError) return [];
    }
  }
  return files.flat();
}

/** Reads what it can of the files, or of standard input, and reports the rest. */
export async function readManifestFiles(
  operands: string[],
  terminal: Terminal,
  report: Report,
): Promise<ManifestInput> {
  if (operands.length === 0 && terminal.stdin.isTTY) throw new UsageError('name a file, or pipe manifests in');
  if (operands.indexOf('-') !== operands.lastIndexOf('-')) throw new UsageError('"-" is given twice; give it once');
  const quota = new Quota();
  const parsed: (Manifests & { document: ManifestDocument })[] = [];
  for (const unparsed of await splitFiles(operands.length > 0 ? operands : ['-'], terminal, report)) {
    try {
      const document = parseDocument(unparsed, quota);
      const objects = objectsIn(document);
      parsed.push({ document, objects, workloads: findWorkloads(objects, quota, report) });
    } catch (error) {
      report.addError(unparsed.file, error, titleOfDocument(unparsed));
      if (error instanceof LimitError) return { documents: [], objects: [], workloads: [] };
    }
  }
  return {
    documents: parsed.map(({ document }) => document),
    objects: parsed.flatMap(({ objects }) => objects),
    workloads: parsed.flatMap(({ workloads }) => workloads),
  };
}

/** Prints the report, and the manifests only if it has no error: a pipe into kubectl must never apply half of them. */
export function printManifests(
  { documents }: ManifestInput,
  patches: Patches,
  format: Format | undefined,
  report: Report,
  { stdout, stderr }: Terminal,
): ExitStatus {
  const parts = report.hasErrors ? [] : writeManifests(documents, patches, format, report);
  stderr.write(report.toString());
  if (report.hasErrors) return 1;
  for (const part of parts) stdout.write(part);
  return 0;
}
