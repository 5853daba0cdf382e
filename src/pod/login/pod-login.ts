import { type CallPolicy, ConsulClient } from '../../consul/client.ts';
import { type LoginToken, login, logout, readOwnToken, type TokenSummary } from '../../consul/tokens.ts';
import { loginMeta } from '../../mesh/catalog/names.ts';
import { POD_FILES } from '../../mesh/pods/contract.ts';
import { readAccountToken } from './account-token.ts';
import { whileServerAnswers } from './silent-server.ts';
import type { InitState, PodService } from '../volume/init-state.ts';
import { OWN_FILES } from '../volume/pod-volume.ts';
import type { PodContext } from '../context.ts';

/** The pauses before asking again about an unknown token. A follower learns of a new token well within their sum. */
const RECHECK_PAUSES_MS = [100, 400, 1000, 1500];
/** When many pods log in at once, as after a restored snapshot, Consul serves them in turn. */
const LOGIN_PATIENCE_MS = 10 * 60_000;

/** One service's ACL token. It is read from its file at each use, so it outlasts a crash of the process. */
export class PodLogin {
  /** Calls Consul with the token, or with none if there is none. */
  readonly consul: ConsulClient;
  readonly service: PodService;
  readonly state: InitState;
  readonly context: PodContext;

  constructor(consul: ConsulClient, service: PodService, state: InitState, context: PodContext) {
    this.consul = consul.with({ token: () => this.token() });
    this.service = service;
    this.state = state;
    this.context = context;
  }

  token(): string | undefined {
    return this.context.volume.read(POD_FILES.token(this.service.index)) || undefined;
  }

  /** Looks the saved token up in Consul. Undefined if no token is saved, or Consul repeatedly does not know it. */
  async confirm(signal: AbortSignal): Promise<TokenSummary | undefined> {
    if (!this.token()) return undefined;
    for (const pause of RECHECK_PAUSES_MS) {
      const known = await readOwnToken(this.consul, signal);
      if (known) return known;
      await this.context.clock.sleep(pause, signal);
    }
    return readOwnToken(this.consul, signal);
  }

  accountToken(): string {
    return readAccountToken(this.state.pod, this.service, this.context);
  }

  /** Logs in and saves the token. A login has a long timeout, so call this just after a server has answered. */
  async logIn(authMethod: string, signal: AbortSignal): Promise<LoginToken> {
    const { volume, clock, logger } = this.context;
    const consul = this.consul.with({ retries: 0 });
    const meta = loginMeta(this.state.pod);
    const request = { authMethod, bearerToken: this.accountToken(), meta, patienceMs: LOGIN_PATIENCE_MS };
    if (this.token()) {
      logger.warn({ service: this.service.name }, 'Consul no longer knows the token');
      // The marker comes before the login, so that the proxy is restarted even if this process then crashes.
      volume.write(OWN_FILES.restartOwed(this.service.index), '');
    }
    const token = await whileServerAnswers(consul, clock, signal, (limit) => login(consul, request, limit));
    volume.write(POD_FILES.token(this.service.index), token.SecretID);
    logger.info({ service: this.service.name, accessor: token.AccessorID }, 'logged in');
    return token;
  }

  async logOut(signal: AbortSignal): Promise<void> {
    const { volume, logger } = this.context;
    const token = this.token();
    if (!token) return;
    await logout(this.consul.with({ token: () => token }), signal);
    if (this.token() === token) volume.remove(POD_FILES.token(this.service.index));
    logger.info({ service: this.service.name }, 'logged out');
  }
}

/** Makes a login for each of the pod's services. They share their connections, which close when idle. */
export function podLogins(state: InitState, context: PodContext, policy: Partial<CallPolicy>): PodLogin[] {
  const caBundle = context.volume.read(POD_FILES.caBundle) || undefined;
  const consul = new ConsulClient({
    addresses: state.consulAddresses,
    tlsServerName: state.tlsServerName,
    caBundle: () => caBundle,
    clock: context.clock,
    onRetry: ({ message }) => context.logger.warn({ cause: message }, 'a call to Consul failed; trying again'),
    ...policy,
  });
  return state.services.map((service) => new PodLogin(consul, service, state, context));
}
