import { filterText, nodeServices, type StoredService } from '../../consul/catalog.ts';
import { isConsulError } from '../../consul/errors.ts';
import { answeringServer } from '../../consul/agents.ts';
import { instancesOf } from '../../mesh/catalog/names.ts';
import { grantOfRole, namesOfToken } from '../../mesh/owners/roles.ts';
import { type Backoff, backoffDelay } from '../../runtime/backoff.ts';
import { OutOfTime } from '../../runtime/time-limit.ts';
import { type InitProgress, outOfTime, refusedByConsul, wrongIdentity } from './failure.ts';
import type { PodLogin } from '../login/pod-login.ts';
import type { InitConfig } from '../../mesh/pods/contract.ts';

export interface Registered {
  proxy: StoredService;
  /** The configured host that answered. */
  consulHost: string;
}

interface Attempt {
  login: PodLogin;
  config: InitConfig;
  progress: InitProgress;
}

const AFTER_FAILURE: Backoff = { initialMs: 250, maxMs: 10_000 };
/** Refused logins are retried slowly, because each uses one of the few logins that Consul manages a second. */
const AFTER_REFUSED_LOGIN: Backoff = { initialMs: 1000, maxMs: 10_000 };
/** A name's first pod may come just before the role that lets it log in. */
const AFTER_DENIED_LOGIN: Backoff = { initialMs: 200, maxMs: 10_000 };
/** The pause between blocking queries. Any change on the node ends one, and in a rollout changes never stop. */
const BETWEEN_QUERIES: Backoff = { initialMs: 10, maxMs: 400 };
/** How long a blocking query waits, which is also how long a silent server goes unnoticed. */
const BLOCK_MS = 10_000;

async function reachServer(login: PodLogin, progress: InitProgress, signal: AbortSignal): Promise<void> {
  try {
    await answeringServer(login.consul, signal);
  } catch (error) {
    if (!signal.aborted) progress.stage = 'connecting';
    throw error;
  }
  if (progress.stage !== 'login') progress.failure = undefined;
}

async function obtainToken({ login, config, progress }: Attempt, method: string, signal: AbortSignal): Promise<void> {
  const { name } = login.service;
  let token = await login.confirm(signal);
  if (token) {
    login.context.logger.info({ service: name }, 'keeping the token, which still works');
  } else {
    // A service-account token that cannot work is reported at once, even while Consul is down.
    login.accountToken();
    await reachServer(login, progress, signal);
    progress.stage = 'login';
    token = await login.logIn(method, config.timeoutMs, signal);
  }
  // A token for the wrong service could still read the registration, and fail only later in the proxy. A token with a
  // role that is not ours may have other rights, so it passes.
  const identities = namesOfToken(token);
  const hasOtherRole = token.Roles?.some(({ Name }) => !grantOfRole(Name));
  if (identities.length > 0 && !identities.includes(name) && !hasOtherRole) {
    await login.logOut(signal);
    throw wrongIdentity(name, identities);
  }
}

async function watchCatalog({ login, config, progress }: Attempt, signal: AbortSignal): Promise<Registered> {
  const { clock, logger } = login.context;
  const { pod, consulNode } = login.state;
  const ids = instancesOf(pod, login.service).map(({ id }) => id);
  const filter = ids.map((id) => `ID == ${filterText(id)}`).join(' or ');
  if (progress.stage === 'login') Object.assign(progress, { stage: 'registration', failure: undefined });
  let block: { index: number; waitMs: number } | undefined;
  for (let queries = 1; ; queries++) {
    const query = { filter, block, mergeCentralConfig: config.proxy === 'dataplane' };
    const { services, index, server } = await nodeServices(login.consul, consulNode, query, signal);
    Object.assign(progress, { stage: 'registration', failure: undefined });
    const found = ids.map((id) => services.find(({ ID }) => ID === id));
    const proxy = found.at(-1);
    if (proxy && !found.includes(undefined)) return { proxy, consulHost: server.host };
    if (queries === 1) logger.info({ service: login.service.name, node: consulNode }, 'waiting for the registration');
    block = { index, waitMs: BLOCK_MS };
    await clock.sleep(backoffDelay(BETWEEN_QUERIES, queries), signal);
  }
}

/** Gets one service its token and waits until the controller has registered it. Retries until `signal` aborts. */
export async function awaitRegistration(login: PodLogin, config: InitConfig, signal: AbortSignal): Promise<Registered> {
  const { clock, logger } = login.context;
  const progress: InitProgress = { stage: 'connecting', service: login.service.account ?? login.service.name };
  let tokenTrusted = false;
  for (let failures = 1; ; failures++) {
    try {
      if (config.authMethod && !tokenTrusted) await obtainToken({ login, config, progress }, config.authMethod, signal);
      tokenTrusted = true;
      return await watchCatalog({ login, config, progress }, signal);
    } catch (error) {
      if (error instanceof OutOfTime) throw outOfTime(config.timeoutMs, progress, login.state);
      if (!isConsulError(error)) throw error;
      const isDenied = progress.stage === 'login' && error.kind === 'permission-denied';
      // An unknown token is checked before it is replaced; an unknown auth method may be about to be made.
      if (error.kind === 'token-not-found') tokenTrusted = false;
      else if (!error.transient && !isDenied) throw refusedByConsul(error, progress, login.state);
      if (error.message !== progress.failure?.message)
        logger.warn({ cause: error.message }, 'a call to Consul failed; trying again');
      progress.failure = error;
      const backoff = progress.stage === 'login' ? AFTER_REFUSED_LOGIN : AFTER_FAILURE;
      await clock.sleep(backoffDelay(isDenied ? AFTER_DENIED_LOGIN : backoff, failures), signal);
    }
  }
}
