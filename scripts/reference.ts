import type { Command, Flag } from '../src/cli/command.ts';
import { COMMANDS } from '../src/cli/commands/index.ts';
import { flagName } from '../src/cli/flags/flag.ts';
import { DEFAULT_FLAGS, defaultFlagKey } from '../src/cli/flags/injection-flags.ts';
import { SHORT_FLAGS } from '../src/cli/program.ts';
import { ANNOTATION_ENTRIES, type Annotation, SERVICE_META_PREFIX } from '../src/mesh/annotations/table.ts';
import { INERT_ANNOTATIONS } from '../src/mesh/annotations/inert.ts';

const GENERATED = '<!-- Generated from the source by `npm run generate`. -->';

const code = (text: string | undefined): string => (text ? `\`${text}\`` : '');

function table(headings: string[], rows: string[][]): string {
  const line = (cells: string[]): string => `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;
  return [line(headings), `|${'---|'.repeat(headings.length)}`, ...rows.map(line)].join('\n');
}

function annotationRow(name: string, { key, form, default: value, description }: Annotation): string[] {
  return [code(key), form, code(value), description, value === undefined ? '' : code(flagName(defaultFlagKey(name)))];
}

function annotationsPage(): string {
  const rows = ANNOTATION_ENTRIES.map(([name, annotation]) => annotationRow(name, annotation));
  rows.push([code(`${SERVICE_META_PREFIX}KEY`), 'text', '', "Meta in Consul. `$POD_NAME` is the pod's name", '']);
  return `${GENERATED}

# Annotations

Annotations go on the pod, or on a workload's pod template. Lists are comma-separated, a port is a number or the name of a
container's port, and a duration is Go's (\`1m30s\`). [Injection](../concepts/injection.md) has the grammar of upstreams and the labels.

${table(['Annotation', 'Value', 'Default', 'Meaning', 'Flag for the default'], rows)}

## Annotations of consul-k8s that only give a warning

Any other unknown key under either prefix gets a warning too, with the likely spelling.

${table(
  ['Annotation', 'Warning'],
  [...INERT_ANNOTATIONS].map(([key, notice]) => [code(key), notice]),
)}
`;
}

function flagRow(key: string, { placeholder, shownDefault, description, envAlias }: Flag<unknown>): string[] {
  const names = [SHORT_FLAGS[key], flagName(key)].filter(Boolean).join(', ');
  const usage = [names, placeholder].filter(Boolean).join(' ');
  const fallback = shownDefault?.includes(' ') ? shownDefault : code(shownDefault);
  return [code(usage), fallback, description + (envAlias ? `. Also ${code(envAlias)}` : '')];
}

/** Each flag stands once, under the commands that share it. */
function flagGroups(commands: Command[]): Map<string, string[][]> {
  const groups = new Map<string, string[][]>();
  const seen = new Set<Flag<unknown>>(Object.values(DEFAULT_FLAGS));
  for (const [key, flag] of commands.flatMap(({ flags }) => Object.entries(flags))) {
    if (seen.has(flag)) continue;
    seen.add(flag);
    const users = commands
      .filter(({ flags }) => flags[key] === flag)
      .map(({ name }) => code(name))
      .join(', ');
    groups.set(users, [...(groups.get(users) ?? []), flagRow(key, flag)]);
  }
  return groups;
}

function flagsPage(): string {
  const sections = [...flagGroups(COMMANDS)].map(
    ([users, rows]) => `## ${users}\n\n${table(['Flag', 'Default', 'Meaning'], rows)}`,
  );
  return `${GENERATED}

# Commands and flags

${table(
  ['Command', 'Job'],
  COMMANDS.map(({ name, operands, summary }) => [code([name, operands].filter(Boolean).join(' ')), summary]),
)}

Exit status: 0 done, 1 failed or found a problem, 2 wrong usage. Every flag has an environment variable: \`--ops-listen\` is
\`CONSUL_INJECTOR_OPS_LISTEN\`. A repeatable flag's variable is comma-separated, and a switch's is \`true\` or \`false\`.
The \`--default-*\` flags are listed with their [annotations](annotations.md); an empty value takes a default away.

${sections.join('\n\n')}
`;
}

export function referencePages(): Record<string, string> {
  return { 'docs/reference/annotations.md': annotationsPage(), 'docs/reference/flags.md': flagsPage() };
}
