import { NameSpelling } from '../../diagnose/name-spelling.ts';
import { parseDialed, parseHeader, parseMethod } from '../../diagnose/trace/dialed.ts';
import { formatTrace } from '../../diagnose/trace/report.ts';
import { Sources } from '../../diagnose/trace/sources.ts';
import { traceCall } from '../../diagnose/trace/trace.ts';
import { parseWorkload } from '../../diagnose/workloads.ts';
import { oneOf } from '../../mesh/values/scalars.ts';
import { quote, UsageError } from '../../runtime/errors.ts';
import { defineCommand } from '../command.ts';
import { defaulted, readSetting, repeated } from '../flags/flag.ts';
import { connectToCluster } from '../wiring/cluster-connection.ts';
import { findInjector, WORKLOAD_SCOPE_FLAGS } from '../wiring/workload-scope.ts';

export const trace = defineCommand({
  name: 'trace',
  summary: 'Say whether a call from a pod or workload would arrive, and if not, where it stops and what to do',
  operands: '<FROM> <TO>',
  flags: {
    output: defaulted('FORMAT', oneOf('text', 'json'), 'text', 'text or json'),
    method: defaulted('METHOD', parseMethod, 'GET', "The call's HTTP method, for routers and intentions"),
    header: repeated('NAME:VALUE', parseHeader, [], 'A header of the call, for routers and intentions; repeatable'),
    ...WORKLOAD_SCOPE_FLAGS,
  },
  async run(flags, terminal, [caller = '', callee = '']) {
    const { stdout, env, signal } = terminal;
    const from = parseWorkload(caller.includes('/') ? caller : `pod/${caller}`);
    if (!from)
      throw new UsageError(`FROM: ${quote(caller)} is not a pod or workload; write pod/NAME or deployment/NAME`);
    const dialed = readSetting('TO', () => parseDialed(callee, flags.method, flags.header));
    const { kube, namespace } = await connectToCluster(flags, env);
    const installation = findInjector(flags, terminal);
    // If the installation cannot be read, the steps that need it say why.
    const namespaces = (await installation.catch(() => undefined))?.settings.consulNamespaces;
    const sources = new Sources(kube, installation, new NameSpelling(namespaces), signal);
    const result = await traceCall(sources, { namespace, from, dialed });
    const inColour = stdout.isTTY && stdout.hasColors(env);
    stdout.write(flags.output === 'json' ? `${JSON.stringify(result, undefined, 2)}\n` : formatTrace(result, inColour));
    return result.arrives ? 0 : 1;
  },
});
