import { reachConsul } from '../../diagnose/doctor/consul-access.ts';
import { oneOf } from '../../mesh/values/scalars.ts';
import { withTimeLimit } from '../../runtime/time-limit.ts';
import { findAclJob, runAclJobAgain } from '../../snapshots/acl-job.ts';
import { likelyManagementTokens } from '../../snapshots/management-tokens.ts';
import { restoreSnapshot } from '../../snapshots/restore.ts';
import { saveSnapshot } from '../../snapshots/save.ts';
import { defineCommand, type ExitStatus, type FlagValues, type Terminal } from '../command.ts';
import { isConfirmed } from '../confirmation.ts';
import { readSetting, toggle } from '../flags/flag.ts';
import { bootstrapTokenOf } from '../wiring/bootstrap-token.ts';
import { findInstallation, INSTALLATION_FLAGS } from '../wiring/installation.ts';

const ACL_JOB_MS = 10 * 60_000;

const FLAGS = { yes: toggle('Restore without asking'), ...INSTALLATION_FLAGS };

async function save(file: string, flags: FlagValues<typeof FLAGS>, terminal: Terminal): Promise<ExitStatus> {
  const { stdout, signal } = terminal;
  const consul = await reachConsul(await findInstallation(flags, terminal), signal);
  const { index, bytes } = await saveSnapshot(consul, file, signal);
  stdout.write(`saved ${file}: ${bytes} bytes, at index ${index}. It holds every token and the mesh's CA key.\n`);
  return 0;
}

async function restore(file: string, flags: FlagValues<typeof FLAGS>, terminal: Terminal): Promise<ExitStatus> {
  const { stdout, signal } = terminal;
  const say = (line: string): void => void stdout.write(`${line}\n`);
  const tokensInFile = await likelyManagementTokens(file);
  const installation = await findInstallation(flags, terminal);
  const { kube, namespace, clusterId, clock, settings } = installation;
  const consul = await reachConsul(installation, signal);
  const job = await findAclJob(kube, namespace, signal);
  const bootstrapToken = job && (await bootstrapTokenOf(job, installation, signal));

  const target = `the Consul at ${settings.consul.addresses.join(', ')}, in ${kube.server}`;
  const question = `This replaces all keys, tokens, intentions and services of ${target}. Type "yes" to go on: `;
  if (!flags.yes && !(await isConfirmed(question, terminal))) {
    throw new Error('not confirmed, so nothing was restored; answer "yes", or give --yes');
  }
  await restoreSnapshot(consul, { file, tokensInFile, bootstrapToken, clusterId, say }, signal);

  if (job) {
    say("running the ACL Job again, for the auth method and the injector's and the servers' tokens");
    const run = (limit: AbortSignal): Promise<void> => runAclJobAgain(kube, job, clock, limit);
    await withTimeLimit(ACL_JOB_MS, signal, run, 'the snapshot is restored, but the ACL Job has not ended');
  } else if (settings.consul.authMethod) {
    say(`warning: namespace ${namespace} has no ACL Job. If the snapshot is of another installation, run acl-init`);
  }
  say('done; the injector now brings the catalog in line with the running pods');
  return 0;
}

export const snapshot = defineCommand({
  name: 'snapshot',
  summary: "Save Consul's data to a file, or restore it from one",
  operands: '<save|restore> <FILE>',
  flags: FLAGS,
  run(flags, terminal, [typed = '', file = '']) {
    const action = readSetting('snapshot', () => oneOf('save', 'restore')(typed));
    return { save, restore }[action](file, flags, terminal);
  },
});
