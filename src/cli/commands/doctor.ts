import { formatResult, formatSummary } from '../../diagnose/doctor/report.ts';
import { type Result, runCheck } from '../../diagnose/doctor/check.ts';
import { CHECKS } from '../../features/wiring.ts';
import { oneOf } from '../../mesh/values/scalars.ts';
import { defineCommand } from '../command.ts';
import { findInstallation, INSTALLATION_FLAGS } from '../wiring/installation.ts';
import { defaulted, repeated, toggle } from '../flags/flag.ts';

const parseCheck = oneOf(...CHECKS.map(({ id }) => id));

export const doctor = defineCommand({
  name: 'doctor',
  summary: 'Check an installation, changing nothing; each finding has its remedy',
  flags: {
    output: defaulted('FORMAT', oneOf('text', 'json'), 'text', 'text or json'),
    check: repeated('ID', parseCheck, [], 'Run only this check; repeatable', { shownDefault: 'all' }),
    skip: repeated('ID', parseCheck, [], 'Leave out this check; repeatable. agent-tokens takes up to 45s'),
    allNamespaces: toggle('Taken as in kubectl; doctor always looks at every namespace'),
    ...INSTALLATION_FLAGS,
  },
  async run(flags, terminal) {
    const { stdout, signal } = terminal;
    const installation = await findInstallation(flags, terminal);
    const chosen = CHECKS.filter(({ id }) => flags.check.length === 0 || flags.check.includes(id));
    const checks = chosen.filter(({ id }) => !flags.skip.includes(id));
    const { kube, clusterId, namespace, settings } = installation;
    const consul = settings.consul.addresses;
    const inText = flags.output === 'text';
    if (inText) stdout.write(`Namespace ${namespace} of ${kube.server}, with Consul at ${consul.join(', ')}\n\n`);
    const results: Result[] = [];
    // Checks run one at a time, so that doctor fits in the memory of the injector's own pod.
    for (const check of checks) {
      const result = await runCheck(check, installation, signal);
      results.push(result);
      if (inText) stdout.write(formatResult(result));
    }
    const report = { clusterId, namespace, consul, checks: results };
    stdout.write(inText ? formatSummary(results) : `${JSON.stringify(report, undefined, 2)}\n`);
    return results.some(({ status }) => status === 'failed') ? 1 : 0;
  },
});
