import { NameSpelling } from '../../diagnose/name-spelling.ts';
import { parseDialed, parseHeader, parseMethod } from '../../diagnose/trace/destination/dialed.ts';
import { formatTrace } from '../../diagnose/trace/report.ts';
import { Sources } from '../../diagnose/trace/sources.ts';
import { traceCall } from '../../diagnose/trace/trace.ts';
import { parseWorkload } from '../../diagnose/workloads.ts';
import { oneOf, parseText } from '../../mesh/values/scalars.ts';
import { quote, UsageError } from '../../runtime/errors.ts';
import { defineCommand, type FlagValues, type Terminal } from '../command.ts';
import { defaulted, optional, readSetting, repeated } from '../flags/flag.ts';
import { connectToCluster } from '../wiring/cluster-connection.ts';
import { findInjector, WORKLOAD_SCOPE_FLAGS } from '../wiring/workload-scope.ts';

/** The peer is found by the kubeconfig alone, so that no token or address that is meant for this cluster's Consul goes there. */
async function openPeer(kubeconfig: string | undefined, context: string, terminal: Terminal): Promise<Sources> {
  const defaults = Object.entries(WORKLOAD_SCOPE_FLAGS).map(([key, flag]) => [key, flag.read([])]);
  const flags: FlagValues<typeof WORKLOAD_SCOPE_FLAGS> = { ...Object.fromEntries(defaults), kubeconfig, context };
  const env = Object.fromEntries(Object.entries(terminal.env).filter(([name]) => !name.startsWith('CONSUL_')));
  const installation = await findInjector(flags, { ...terminal, env });
  const names = new NameSpelling(installation.settings.consulNamespaces);
  return new Sources(installation.kube, Promise.resolve(installation), names, terminal.signal);
}

export const trace = defineCommand({
  name: 'trace',
  summary: 'Say whether a call from a pod or workload would arrive, and if not, where it stops and what to do',
  operands: '<FROM> <TO>',
  flags: {
    output: defaulted('FORMAT', oneOf('text', 'json'), 'text', 'text or json'),
    method: defaulted('METHOD', parseMethod, 'GET', "The call's HTTP method, for routers and intentions"),
    header: repeated('NAME:VALUE', parseHeader, [], 'A header of the call, for routers and intentions; repeatable'),
    peerContext: optional('NAME', parseText, "The kubeconfig's context of the peer that the call crosses to"),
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
    if (flags.peerContext) sources.peer = await openPeer(flags.kubeconfig, flags.peerContext, terminal);
    const result = await traceCall(sources, { namespace, from, dialed });
    const inColour = stdout.isTTY && stdout.hasColors(env);
    stdout.write(flags.output === 'json' ? `${JSON.stringify(result, undefined, 2)}\n` : formatTrace(result, inColour));
    return result.arrives ? 0 : 1;
  },
});
