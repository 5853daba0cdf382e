import type { ConsulError } from '../../consul/errors.ts';
import { LIFECYCLE_CONTAINER } from '../../mesh/pods/contract.ts';
import { formatDuration } from '../../runtime/duration.ts';
import type { InitState } from '../volume/init-state.ts';
import { messageOf, PermanentError } from '../../runtime/errors.ts';

/** How far joining has come, for init's message when time runs out. */
export interface JoinProgress {
  stage: 'connecting' | 'login' | 'registration';
  service: string;
  /** The latest failure, unless a call has worked since. */
  failure?: Failure | undefined;
}

type Failure = Pick<ConsulError, 'kind' | 'message'>;

const DOCTOR = '`consul-injector doctor` checks the installation.';

function remedyFor({ kind }: Failure, { stage, service }: JoinProgress, { authMethod }: InitState): string {
  switch (kind) {
    case 'unreachable':
    case 'no-answer':
      return "Check that Consul's servers are running, that the injector's --consul-address is right, and that no NetworkPolicy keeps this pod from them or from DNS.";
    case 'tls':
      return "Check the injector's --consul-ca-file and --consul-tls-server-name, and that the port speaks TLS. Then delete this pod, which keeps the settings it was made with.";
    case 'no-leader':
    case 'acls-not-ready':
      return "Consul's servers have no leader, or have not set up ACLs yet: see their logs and `consul operator raft list-peers`.";
    case 'rate-limited':
      return "Consul is limiting requests: raise its limits, or the pod's consul-injector/init-timeout.";
    case 'acls-disabled':
      return 'Turn ACLs on in Consul, or run the injector without --acls, and delete this pod.';
    default:
      break;
  }
  if (stage !== 'login')
    return authMethod
      ? `See the logs of Consul's servers. ${DOCTOR}`
      : `If Consul has ACLs on, run the injector with --acls. ${DOCTOR}`;
  if (kind === 'token-not-found') return `Consul has no auth method "${authMethod}": run \`consul-injector acl-init\`.`;
  if (kind === 'permission-denied') {
    return `No binding rule of the auth method "${authMethod}" admits the service account "${service}". See this pod's Events, as the name may be another namespace's; then run \`consul-injector acl-init\`, and check the rule's selector. ${DOCTOR}`;
  }
  return `Consul could not have Kubernetes review this pod's token: check that its servers reach the API server, and run \`consul-injector acl-init\` to renew the auth method "${authMethod}".`;
}

function goal({ stage, service }: JoinProgress): string {
  if (stage === 'connecting') return 'reach Consul';
  return stage === 'login' ? `log in to Consul as "${service}"` : `read the registration of "${service}"`;
}

export function refusedByConsul(error: ConsulError, progress: JoinProgress, state: InitState): PermanentError {
  return new PermanentError(`Could not ${goal(progress)}: ${error.message}`, remedyFor(error, progress, state));
}

export function causeAndRemedy(error: unknown): { cause: string; remedy: string } {
  const remedy =
    error instanceof PermanentError
      ? error.remedy
      : `See the logs of this container and of ${LIFECYCLE_CONTAINER}, and check that nothing has changed their mounts or users.`;
  return { cause: messageOf(error), remedy };
}

export function wrongIdentity(service: string, identities: string[]): PermanentError {
  return new PermanentError(
    `Consul gave this pod a token for "${identities.join('", "')}", but its service is "${service}".`,
    "Remove the annotation consul.hashicorp.com/service-name from the service account, or mend the auth method's binding rule.",
  );
}

export function outOfTime(timeoutMs: number, progress: JoinProgress, state: InitState): PermanentError {
  const { stage, service, failure } = progress;
  const within = `within ${formatDuration(timeoutMs)}`;
  if (failure) {
    return new PermanentError(
      `Could not ${goal(progress)} ${within}: ${failure.message}`,
      remedyFor(failure, progress, state),
    );
  }
  if (stage !== 'registration') {
    return new PermanentError(
      `Could not ${goal(progress)} ${within}: no answer from ${state.consulAddresses.join(', ')}.`,
      stage === 'login'
        ? 'Consul manages about five logins a second, and asks the API server about each: check that its servers reach it, or raise consul-injector/init-timeout.'
        : "Check that Consul's servers are running and that no NetworkPolicy keeps this pod from them.",
    );
  }
  const hidden = state.authMethod ? '' : ' If Consul has ACLs on, the injector needs --acls.';
  return new PermanentError(
    `The service "${service}" was not registered on the Consul node ${state.consulNode} ${within}.`,
    `The injector's controller registers pods: see this pod's Events, and check that the controller is running and not paused.${hidden} ${DOCTOR}`,
  );
}
