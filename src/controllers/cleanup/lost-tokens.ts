import type { V1Pod } from '@kubernetes/client-node';
import type { TokenSummary } from '../../consul/tokens.ts';
import { PODS } from '../../kube/resources.ts';
import { TOKEN_LOST_ANNOTATION } from '../../mesh/keys.ts';
import { shortNameIn } from '../../mesh/namespaces/names.ts';
import { namesOfToken } from '../../mesh/owners/roles.ts';
import type { MeshPod } from '../../mesh/pods/mesh-pod.ts';
import { collectFailures } from '../../runtime/concurrency.ts';
import { inTurns } from '../../runtime/turns.ts';
import type { ControllerContext } from '../context.ts';
import { checkLiveness } from '../pods/liveness.ts';
import type { PodState } from '../pods/pod-state.ts';
import { describePod, referenceTo, watchedPod } from '../../mesh/pods/watched-pod.ts';

/** The kubelet may take over a minute to show a pod its annotation, and the login may have to queue. */
const TIME_TO_LOG_IN_MS = 120_000;

interface TokenHistory {
  /** For each service, the creation time that its newest token must have at least. A Map would be twice the size. */
  newest: { name: string; time: number }[];
  /** The value of the token-lost annotation when the pod last had all its tokens. Any other value is a request that it has not answered yet. */
  answeredMark?: string;
}

export interface LoggedInPod {
  state: PodState;
  pod: MeshPod;
}

function isLoggedIn(pod: MeshPod | undefined): pod is MeshPod {
  return pod?.record.acls === true && pod.joined && pod.deletedAt === undefined && !pod.finished;
}

/** A Job's pod logs out once its apps have ended, and its phase says so only after the sidecars have ended too. */
function haveAppsEnded({ spec, status }: V1Pod): boolean {
  const policy = spec?.restartPolicy ?? 'Always';
  const apps = status?.containerStatuses ?? [];
  if (policy === 'Always' || apps.length === 0) return false;
  return apps.every(({ state }) => state?.terminated && (policy === 'Never' || state.terminated.exitCode === 0));
}

/** When the newest token in a list was made, for each pod and service. */
export class NewestLogins {
  readonly #times = new Map<string, number>();

  add(uid: string, token: TokenSummary): void {
    const names = namesOfToken(token);
    for (const key of names.length > 0 ? names.map((name) => `${uid} ${name}`) : [uid]) {
      this.#times.set(key, Math.max(this.#times.get(key) ?? 0, Date.parse(token.CreateTime)));
    }
  }

  timeOf(uid: string, service: string): number | undefined {
    // A user's binding rule may give a role or a policy, which does not say the name.
    return this.#times.get(`${uid} ${service}`) ?? this.#times.get(uid);
  }
}

/** Finds live pods whose token Consul no longer has, and tells them to log in again. */
export class LostTokens {
  readonly #context: ControllerContext;
  readonly #histories = new WeakMap<PodState, TokenHistory>();

  constructor(context: ControllerContext) {
    this.#context = context;
  }

  /** Call this before listing the tokens: a pod whose init has ended by now has its login in that list. */
  loggedIn(states: PodState[]): LoggedInPod[] {
    return states.flatMap((state) => {
      const pod = state.pod?.mesh;
      // The token of a pod that was injected under another auth method is not in our list.
      const isListed = state.pod?.authMethod === this.#context.authMethod;
      return isListed && isLoggedIn(pod) && state.isRegistered ? { state, pod } : [];
    });
  }

  /** Annotates each pod whose token is not in the list. Returns the failures. */
  async requestLogins(pods: LoggedInPod[], logins: NewestLogins, signal: AbortSignal): Promise<unknown[]> {
    const requests: (() => Promise<void>)[] = [];
    await inTurns(pods, ({ state, pod }) => {
      const history = this.#histories.get(state) ?? { newest: [], answeredMark: undefined };
      this.#histories.set(state, history);
      const found = (name: string): number | undefined => logins.timeOf(pod.uid, name);
      const names = pod.record.services.map(({ name }) => name);
      const expected = (service: string): number => history.newest.find(({ name }) => name === service)?.time ?? 0;
      const remember = (): void => {
        history.newest = names.map((name) => ({ name, time: found(name) ?? expected(name) + 1 }));
      };
      // A restored snapshot may bring back a token that the pod has long replaced, so an older one does not count.
      const lost = names.filter((name) => (found(name) ?? -1) < expected(name));
      if (lost.length === 0) {
        history.answeredMark = pod.tokenLostMark;
        remember();
      } else if (!this.#isStillLoggingIn(pod, history)) {
        requests.push(async () => {
          if (await this.#annotate(pod, lost, signal)) remember();
        });
      }
    });
    return collectFailures(requests, (request) => request(), signal);
  }

  #isStillLoggingIn({ tokenLostMark }: MeshPod, { answeredMark }: TokenHistory): boolean {
    if (tokenLostMark === undefined || tokenLostMark === answeredMark) return false;
    return Math.abs(this.#context.clock.now() - Date.parse(tokenLostMark)) < TIME_TO_LOG_IN_MS;
  }

  async #annotate(pod: MeshPod, services: string[], signal: AbortSignal): Promise<boolean> {
    const { kube, clock, clusterId, events, logger, metrics } = this.#context;
    const liveness = await checkLiveness(this.#context, pod, signal);
    if (liveness.kind === 'dead' || haveAppsEnded(liveness.pod)) return false;
    const live = watchedPod(liveness.pod, clusterId).mesh;
    // A pod that is leaving or starting over has logged out by itself.
    const isUnchanged = live?.containerRuns === pod.containerRuns && live.tokenLostMark === pod.tokenLostMark;
    if (!isLoggedIn(live) || !isUnchanged) return false;
    const annotations = { [TOKEN_LOST_ANNOTATION]: new Date(clock.now()).toISOString() };
    // With the UID in the patch, the API server refuses it for a later pod of the same name.
    await kube.patch(PODS, pod, 'merge', { metadata: { uid: pod.uid, annotations } }, signal);
    const names = services.map((name) => shortNameIn(name, pod.namespace)).join(', ');
    const message = `Consul no longer has this pod's token for ${names}: it was deleted, or a snapshot was restored. The pod will log in again and restart its proxy`;
    events.record(referenceTo(pod), 'Warning', 'TokenLost', message);
    logger.warn({ pod: describePod(pod), uid: pod.uid, services }, 'token lost');
    metrics.tokensLost.inc();
    return true;
  }
}
