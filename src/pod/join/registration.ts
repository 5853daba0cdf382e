import { filterText, nodeServices, type StoredService } from '../../consul/catalog.ts';
import { isConsulError } from '../../consul/errors.ts';
import { answeringServer } from '../../consul/agents.ts';
import { instancesOf } from '../../mesh/catalog/names.ts';
import { grantOfRole, namesOfToken } from '../../mesh/owners/roles.ts';
import { type Backoff, backoffDelay } from '../../runtime/backoff.ts';
import { type JoinProgress, refusedByConsul, wrongIdentity } from './failure.ts';
import type { PodLogin } from '../login/pod-login.ts';
import type { ConsulServer } from '../../consul/servers.ts';

export interface Registered {
  proxy: StoredService;
  /** The server that answered. */
  server: ConsulServer;
}

interface Attempt {
  login: PodLogin;
  progress: JoinProgress;
  /** Changes `progress`, and reports it. */
  advance: (change: Partial<JoinProgress>) => void;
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

async function reachServer({ login, progress, advance }: Attempt, signal: AbortSignal): Promise<void> {
  try {
    await answeringServer(login.consul, signal);
  } catch (error) {
    if (!signal.aborted) advance({ stage: 'connecting' });
    throw error;
  }
  if (progress.stage !== 'login') advance({ failure: undefined });
}

async function obtainToken(attempt: Attempt, method: string, signal: AbortSignal): Promise<void> {
  const { login, advance } = attempt;
  const { name } = login.service;
  let token = await login.confirm(signal);
  if (token) {
    login.context.logger.info({ service: name }, 'keeping the token, which still works');
  } else {
    // A service-account token that cannot work is reported at once, even while Consul is down.
    login.accountToken();
    await reachServer(attempt, signal);
    advance({ stage: 'login' });
    token = await login.logIn(method, signal);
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

async function watchCatalog({ login, progress, advance }: Attempt, signal: AbortSignal): Promise<Registered> {
  const { clock, logger } = login.context;
  const { pod, consulNode } = login.state;
  const ids = instancesOf(pod, login.service).map(({ id }) => id);
  const filter = ids.map((id) => `ID == ${filterText(id)}`).join(' or ');
  if (progress.stage === 'login') advance({ stage: 'registration', failure: undefined });
  let block: { index: number; waitMs: number } | undefined;
  for (let queries = 1; ; queries++) {
    const query = { filter, block, mergeCentralConfig: login.state.proxy === 'dataplane' };
    const { services, index, server } = await nodeServices(login.consul, consulNode, query, signal);
    advance({ stage: 'registration', failure: undefined });
    const found = ids.map((id) => services.find(({ ID }) => ID === id));
    const proxy = found.at(-1);
    if (proxy && !found.includes(undefined)) return { proxy, server };
    if (queries === 1) logger.info({ service: login.service.name, node: consulNode }, 'waiting for the registration');
    block = { index, waitMs: BLOCK_MS };
    await clock.sleep(backoffDelay(BETWEEN_QUERIES, queries), signal);
  }
}

/** Gets one service its token and waits until the controller has registered it. Retries until `signal` aborts. */
export async function awaitRegistration(
  login: PodLogin,
  onProgress: (progress: JoinProgress) => void,
  signal: AbortSignal,
): Promise<Registered> {
  const { clock, logger } = login.context;
  const progress: JoinProgress = { stage: 'connecting', service: login.service.account ?? login.service.name };
  const advance = (change: Partial<JoinProgress>): void => onProgress(Object.assign(progress, change));
  const attempt = { login, progress, advance };
  const { authMethod } = login.state;
  advance({});
  let tokenTrusted = false;
  for (let failures = 1; ; failures++) {
    try {
      if (authMethod && !tokenTrusted) await obtainToken(attempt, authMethod, signal);
      tokenTrusted = true;
      return await watchCatalog(attempt, signal);
    } catch (error) {
      if (!isConsulError(error)) throw error;
      const isDenied = progress.stage === 'login' && error.kind === 'permission-denied';
      // An unknown token is checked before it is replaced; an unknown auth method may be about to be made.
      if (error.kind === 'token-not-found') tokenTrusted = false;
      else if (!error.transient && !isDenied) throw refusedByConsul(error, progress, login.state);
      if (error.message !== progress.failure?.message)
        logger.warn({ cause: error.message }, 'a call to Consul failed; trying again');
      advance({ failure: { kind: error.kind, message: error.message } });
      const backoff = progress.stage === 'login' ? AFTER_REFUSED_LOGIN : AFTER_FAILURE;
      await clock.sleep(backoffDelay(isDenied ? AFTER_DENIED_LOGIN : backoff, failures), signal);
    }
  }
}
