import { hasStatus } from '../../../kube/client.ts';
import { CONFIG_API_VERSION } from '../../../mesh/config-entries/kinds.ts';
import type { Problem } from '../../../mesh/config-entries/problem.ts';
import type { RegistrationContext } from './context.ts';
import { REGISTRATION_FINALIZER, REGISTRATION_KIND, type Registration, REGISTRATIONS } from './resource.ts';

/** The controller's side in Kubernetes: finalizers, status and Events. */
export class RegistrationResourceWriter {
  readonly #context: RegistrationContext;
  /** By UID. The CRD of consul-k8s drops `observedGeneration`, so under it the status alone would never look current. */
  readonly #reportedGenerations = new Map<string, number>();

  constructor(context: RegistrationContext) {
    this.#context = context;
  }

  forget({ uid }: Registration): void {
    this.#reportedGenerations.delete(uid);
  }

  /** Gives the resource with its finalizer, or undefined if it has changed meanwhile. */
  async addFinalizer(registration: Registration, signal: AbortSignal): Promise<Registration | undefined> {
    if (registration.finalizers.includes(REGISTRATION_FINALIZER)) return registration;
    const finalizers = [...registration.finalizers, REGISTRATION_FINALIZER];
    const resourceVersion = await this.#patch(registration, { metadata: { finalizers } }, signal);
    return resourceVersion === undefined ? undefined : { ...registration, finalizers, resourceVersion };
  }

  async removeFinalizer(registration: Registration, signal: AbortSignal): Promise<void> {
    const finalizers = registration.finalizers.filter((name) => name !== REGISTRATION_FINALIZER);
    if (finalizers.length < registration.finalizers.length)
      await this.#patch(registration, { metadata: { finalizers } }, signal);
  }

  /** Writes the status with the conditions of consul-k8s, unless it says so already. */
  async report(registration: Registration, problem: Problem | undefined, signal: AbortSignal): Promise<void> {
    const { uid, generation, isDeleting, status: stored } = registration;
    const said = problem
      ? { status: 'False', reason: problem.reason, message: problem.message }
      : { status: 'True', message: 'Consul has this instance' };
    const before = stored.conditions?.find(({ type }) => type === 'Synced');
    const saysSo = before?.status === said.status && before.message === said.message;
    if (saysSo && [stored.observedGeneration, this.#reportedGenerations.get(uid)].includes(generation)) return;
    const now = new Date(this.#context.clock.now()).toISOString().replace(/\.\d+/, '');
    const lastTransitionTime = before?.status === said.status ? before.lastTransitionTime : now;
    const types = ['Synced', isDeleting ? 'Deregistered' : 'Registered'];
    const status = {
      conditions: types.map((type) => ({ type, ...said, lastTransitionTime })),
      observedGeneration: generation,
      lastSyncedTime: problem ? stored.lastSyncedTime : now,
    };
    if ((await this.#patch(registration, { status }, signal)) === undefined) return;
    this.#reportedGenerations.set(uid, generation);
    if (problem && !saysSo) this.warn(registration, problem);
  }

  warn({ name, uid }: Registration, { reason, message }: Problem): void {
    const about = { apiVersion: CONFIG_API_VERSION, kind: REGISTRATION_KIND, name, uid };
    this.#context.events.record(about, 'Warning', reason, message);
  }

  /** Gives the new resource version. Undefined if the resource has changed or gone, of which the watch will tell. */
  async #patch(
    { name, resourceVersion }: Registration,
    fields: { metadata?: object; status?: object },
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const place = { name, subresource: fields.status && 'status' };
    const patch = { ...fields, metadata: { ...fields.metadata, resourceVersion } };
    try {
      return (await this.#context.kube.patch(REGISTRATIONS, place, 'merge', patch, signal)).metadata?.resourceVersion;
    } catch (error) {
      if (!hasStatus(error, 404, 409)) throw error;
      return undefined;
    }
  }
}
