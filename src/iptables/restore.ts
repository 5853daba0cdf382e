import { once } from 'node:events';
import { messageOf, PermanentError } from '../runtime/errors.ts';
import type { LogFields, Logger } from '../runtime/logger.ts';
import { missingJumps, type RedirectionPlan, restoreText } from './redirection-rules.ts';

/** The node's kernel may support either iptables backend. A fixed order lets a second run find the first's rules. */
const BACKENDS = ['nft', 'legacy'];
const COMMAND_TIMEOUT_MS = 30_000;
const MAX_OUTPUT_LENGTH = 1024 * 1024;
/** iptables names the cause first, and then each rule that failed. An Event must have room for the remedy too. */
const MAX_COMPLAINT_LENGTH = 250;
const KERNEL_REMEDY =
  "The node's kernel needs the modules nft_compat, nft_chain_nat, xt_REDIRECT, xt_owner, xt_tcpudp and, for Consul DNS, xt_CT. On RHEL 10, Rocky Linux 10 and their like, install the package kernel-modules-extra for the running kernel.";
/** Where a program finds the network namespace that it is passed, after its three standard streams. */
const PASSED_NAMESPACE = '/proc/self/fd/3';

/**
 * Where rules are set: in this process's own network namespace, or in the one that a file descriptor holds open. The
 * legacy backend needs a file to lock, as /run is read-only. A passed namespace is its own, so no pod waits for another.
 */
export type Target = { path: string | undefined } & ({ lockFile: string } | { namespaceFd: number });

/** Runs a program in the target's network namespace, and gives its output. */
export async function runIn(target: Target, command: string[], input: string, signal: AbortSignal): Promise<string> {
  // Loaded late, as most runs of the pod's bundle start no program.
  const { spawn } = process.getBuiltinModule('node:child_process');
  const isOwn = 'lockFile' in target;
  const [program = '', ...args] = isOwn ? command : ['nsenter', `--net=${PASSED_NAMESPACE}`, '--', ...command];
  const child = spawn(program, args, {
    env: { PATH: `${target.path ?? ''}:/usr/sbin:/sbin`, XTABLES_LOCKFILE: isOwn ? target.lockFile : PASSED_NAMESPACE },
    stdio: ['pipe', 'pipe', 'pipe', ...(isOwn ? [] : [target.namespaceFd])],
    signal,
    timeout: COMMAND_TIMEOUT_MS,
  });
  const output = { stdout: '', stderr: '' };
  let overflowed = false;
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream]?.setEncoding('utf8').on('data', (text: string) => {
      overflowed ||= output[stream].length + text.length > MAX_OUTPUT_LENGTH;
      if (overflowed) child.kill();
      else output[stream] += text;
    });
  }
  child.stdin?.on('error', () => {}).end(input);
  const [status, endedBy] = await once(child, 'close');
  if (overflowed) throw new Error(`${command[0]}: printed more than ${MAX_OUTPUT_LENGTH} characters`);
  if (status === 0) return output.stdout;
  throw new Error(`${command[0]}: ${output.stderr.replace(/\s+/g, ' ').trim() || `ended with ${status ?? endedBy}`}`);
}

/** What becomes of the rules that an earlier run set. */
type Existing = 'replace' | 'keep';

/** Sets one address family's rules. A table's take effect all at once or not at all. Throws with each backend's complaint. */
async function restoreRules(
  plan: RedirectionPlan,
  target: Target,
  existing: Existing,
  signal: AbortSignal,
): Promise<{ backend: string; changed: boolean }> {
  const failures: string[] = [];
  for (const backend of BACKENDS) {
    const tool = `${plan.family === 6 ? 'ip6tables' : 'iptables'}-${backend}`;
    try {
      let changed = false;
      for (const rules of plan.tables) {
        const saved = await runIn(target, [`${tool}-save`, '-t', rules.table], '', signal);
        if (existing === 'keep' && missingJumps(rules, saved).length === 0) continue;
        await runIn(target, [`${tool}-restore`, '--noflush'], restoreText(rules, saved), signal);
        changed = true;
      }
      return { backend, changed };
    } catch (error) {
      signal.throwIfAborted();
      failures.push(messageOf(error).slice(0, MAX_COMPLAINT_LENGTH));
    }
  }
  throw new PermanentError(`Cannot redirect IPv${plan.family} traffic: ${failures.join('; ')}`, KERNEL_REMEDY);
}

/** Sets the plans in their order, and logs each with `fields`. Only an optional plan may fail. */
export async function setRules(
  plans: RedirectionPlan[],
  target: Target,
  { existing, logger, fields }: { existing: Existing; logger: Logger; fields?: LogFields },
  signal: AbortSignal,
): Promise<void> {
  for (const plan of plans) {
    const about = { ...fields, family: `IPv${plan.family}` };
    try {
      const { backend, changed } = await restoreRules(plan, target, existing, signal);
      if (changed) logger.info({ ...about, backend }, 'redirected traffic to the proxy');
    } catch (error) {
      signal.throwIfAborted();
      if (!plan.isOptional) throw error;
      logger.warn({ ...about, cause: messageOf(error) }, "traffic of the pod's link-local address is not redirected");
    }
  }
}
