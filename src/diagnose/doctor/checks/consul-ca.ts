import type { V1Pod } from '@kubernetes/client-node';
import { INIT_CONTAINER, LIFECYCLE_CONTAINER, POD_ENV } from '../../../mesh/pods/contract.ts';
import { certificatesIn, validityOf } from '../../../tls/key-pair.ts';
import { type Check, NotApplicable, warning } from '../check.ts';
import { nameOf } from '../../live-pods.ts';

/** Those of the injected pods that were made without some of these CAs, and how many each lacks. */
export async function* podsLackingCas(
  pods: AsyncIterable<V1Pod> | V1Pod[],
  cas: string[],
): AsyncGenerator<{ pod: V1Pod; lacking: number }> {
  const lackingByBundle = new Map<string, number>();
  for await (const pod of pods) {
    // An earlier release gave the bundle to init.
    const ours = pod.spec?.initContainers?.filter(
      ({ name }) => name === LIFECYCLE_CONTAINER || name === INIT_CONTAINER,
    );
    const given = ours?.flatMap(({ env }) => env ?? []).find(({ name }) => name === POD_ENV.caBundle)?.value ?? '';
    if (!lackingByBundle.has(given)) {
      const trusted = certificatesIn(given);
      lackingByBundle.set(given, cas.filter((ca) => !trusted.includes(ca)).length);
    }
    const lacking = lackingByBundle.get(given);
    if (lacking) yield { pod, lacking };
  }
}

export const consulCa: Check = {
  id: 'consul-ca',
  title: "every pod trusts all of Consul's current CAs",
  async *run(installation, signal) {
    const bundle = await installation.consulCaBundle(signal);
    if (bundle === undefined) throw new NotApplicable('the injector has no CA file for Consul');
    const current = certificatesIn(bundle).filter((ca) => validityOf(ca).notAfter > installation.clock.now());
    if (current.length === 0) throw new Error("the injector's CA file for Consul holds no valid certificate");
    for await (const { pod, lacking } of podsLackingCas(await installation.reads.injectedPods(), current)) {
      yield warning(
        `${nameOf(pod)} needs a restart: it lacks ${lacking} of Consul's ${current.length} CA(s)`,
        "Restart these pods' workloads before the servers get certificates from the new CA and the old one goes.",
      );
    }
  },
};
