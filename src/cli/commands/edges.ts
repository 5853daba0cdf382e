import { adviseIntentions } from '../../diagnose/edges/advice.ts';
import type { Scope } from '../../diagnose/edges/callers.ts';
import { chainReader } from '../../diagnose/edges/chains.ts';
import { readPresentIntentions } from '../../diagnose/edges/present-intentions.ts';
import { formatEdges, gapsIn } from '../../diagnose/edges/report.ts';
import { type Survey, type SurveyContext, surveyEdges, watchEdges } from '../../diagnose/edges/survey.ts';
import type { Installation } from '../../diagnose/installation.ts';
import { NameSpelling } from '../../diagnose/name-spelling.ts';
import { oneLine } from '../../diagnose/printable.ts';
import { fromData } from '../../manifest/value.ts';
import { writeYaml } from '../../manifest/write-yaml.ts';
import { oneOf } from '../../mesh/values/scalars.ts';
import { UsageError } from '../../runtime/errors.ts';
import { defineCommand, type ExitStatus, type Terminal } from '../command.ts';
import { defaulted, duration, optional, toggle } from '../flags/flag.ts';
import { progressOn } from '../progress.ts';
import { connectToCluster } from '../wiring/cluster-connection.ts';
import { findInjector, WORKLOAD_SCOPE_FLAGS } from '../wiring/workload-scope.ts';

const CLEAR_SCREEN = '\x1b[H\x1b[J';

interface Run {
  installation: Installation;
  context: SurveyContext;
  scope: Scope;
  names: NameSpelling;
  isJson: boolean;
  terminal: Terminal;
}

function tell({ stderr }: Terminal, lines: string[]): void {
  stderr.write(lines.map((line) => `consul-injector: ${oneLine(line)}\n`).join(''));
}

/**
 * The message that explains an empty table. There is none if some pods could not be read, which is reported elsewhere.
 */
function whyEmpty({ edges, total, unread }: Survey, { namespace, labelSelector }: Scope): string[] {
  if (edges.length > 0 || unread.length > 0) return [];
  const where = `${namespace ? `namespace ${namespace}` : 'any namespace'}${labelSelector ? ` with ${labelSelector}` : ''}`;
  return [total === 0 ? `no injected pod runs in ${where}` : `no running pod in ${where} has made a call`];
}

/** A script must not take a list that may be incomplete for the whole. */
const statusFor = (gaps: string[]): ExitStatus => (gaps.length > 0 ? 1 : 0);

async function printEdges({ context, scope, names, isJson, terminal }: Run): Promise<ExitStatus> {
  const survey = await surveyEdges(context, scope);
  const { edges } = survey;
  if (isJson) terminal.stdout.write(`${JSON.stringify(edges, undefined, 2)}\n`);
  else if (edges.length > 0)
    terminal.stdout.write(formatEdges(edges, { names, namespace: scope.namespace, isRate: false }));
  tell(terminal, [...whyEmpty(survey, scope), ...gapsIn(survey)]);
  return statusFor(gapsIn(survey));
}

async function printRates(run: Run, intervalMs: number): Promise<ExitStatus> {
  const { installation, context, scope, names, isJson, terminal } = run;
  const { stdout, signal } = terminal;
  try {
    for await (const survey of watchEdges(context, scope, { clock: installation.clock, intervalMs })) {
      const table = (): string => formatEdges(survey.edges, { names, namespace: scope.namespace, isRate: true });
      if (isJson) stdout.write(`${JSON.stringify(survey.edges)}\n`);
      else stdout.write(stdout.isTTY ? CLEAR_SCREEN + table() : `${table()}\n`);
      tell(terminal, [...whyEmpty(survey, scope), ...gapsIn(survey)]);
    }
  } catch (error) {
    // An interrupt is how a watch ends.
    if (!signal.aborted) throw error;
  }
  return 0;
}

async function printIntentions({ installation, context, scope, names, isJson, terminal }: Run): Promise<ExitStatus> {
  const survey = await surveyEdges(context, scope);
  // Read last, so that an edit made while the pods were read is in the manifests.
  const present = await readPresentIntentions(installation, terminal.signal);
  const advice = await adviseIntentions(installation, present, { survey, scope, names }, context.readChain);
  const { manifests: items, notes, problems } = advice;
  if (isJson) terminal.stdout.write(`${JSON.stringify({ apiVersion: 'v1', kind: 'List', items }, undefined, 2)}\n`);
  else terminal.stdout.write(items.map((item) => writeYaml(fromData(item))).join('---\n'));
  const gaps = [...gapsIn(survey), ...problems];
  tell(terminal, [...whyEmpty(survey, scope), ...notes, ...gaps]);
  return statusFor(gaps);
}

export const edges = defineCommand({
  name: 'edges',
  summary:
    "Show who calls whom, with failures and latency, from the callers' proxies; or the intentions for those calls",
  flags: {
    output: defaulted('FORMAT', oneOf('text', 'json'), 'text', 'text or json'),
    allNamespaces: toggle('Read the callers of all namespaces'),
    selector: optional('SELECTOR', String, 'Read only the pods with these labels, such as app=web'),
    watch: toggle('Show calls a second, until interrupted'),
    interval: duration('5s', 'How often --watch reads the proxies'),
    intentions: toggle('Print the ServiceIntentions that allow the calls seen, merged with those that exist'),
    ...WORKLOAD_SCOPE_FLAGS,
  },
  async run(flags, terminal) {
    const { env, signal, stderr } = terminal;
    if (flags.watch && flags.intentions)
      throw new UsageError('--intentions does not go with --watch; give one of them');
    const namespace = flags.allNamespaces ? undefined : (await connectToCluster(flags, env)).namespace;
    const installation = await findInjector(flags, terminal);
    const { kube, clock, settings } = installation;
    const onProgress = progressOn(stderr, clock, 'proxies');
    const run: Run = {
      installation,
      context: { kube, signal, onProgress, readChain: chainReader(installation, signal) },
      scope: { namespace, labelSelector: flags.selector },
      names: new NameSpelling(settings.consulNamespaces),
      isJson: flags.output === 'json',
      terminal,
    };
    if (flags.watch) return printRates(run, flags.interval);
    return flags.intentions ? printIntentions(run) : printEdges(run);
  },
});
