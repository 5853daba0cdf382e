import type { V1PodDNSConfig } from '@kubernetes/client-node';
import { unlessNone } from '../draft.ts';
import { checksum } from '../json-text.ts';
import type { Plan } from '../plan/plan.ts';
import type { Part } from './part.ts';

/** Resolvers read no more, and the API server accepts no more. */
const MOST_NAMESERVERS = 3;
const MOST_SEARCHES = 32;

function clusterFirst({ settings: { clusterDns }, namespace }: Plan): V1PodDNSConfig {
  if (!clusterDns) return {};
  const { nameservers, domain, searches, options } = clusterDns;
  return { nameservers, searches: [`${namespace}.svc.${domain}`, `svc.${domain}`, domain, ...searches], options };
}

/** As the kubelet merges them: the pod's own entries follow the policy's, and its options win. */
function merge(first: string, base: V1PodDNSConfig, own: V1PodDNSConfig): V1PodDNSConfig {
  const ownOptions = own.options ?? [];
  const baseOptions = (base.options ?? []).filter(({ name }) => !ownOptions.some((option) => option.name === name));
  return {
    ...own,
    nameservers: [...new Set([first, ...(base.nameservers ?? []), ...(own.nameservers ?? [])])].slice(
      0,
      MOST_NAMESERVERS,
    ),
    searches: unlessNone([...new Set([...(base.searches ?? []), ...(own.searches ?? [])])].slice(0, MOST_SEARCHES)),
    options: unlessNone([...baseOptions, ...ownOptions]),
  };
}

/** By content alone, as keys change their order on the way through the API server. */
function dnsChecksum({ nameservers, searches, options }: V1PodDNSConfig): number {
  return checksum([nameservers, searches, options?.map(({ name, value }) => [name, value])]);
}

/** Puts the dataplane's resolver first. Only the policy `None` allows that, so the rest is spelt out. */
export const dns: Part = {
  add({ spec }, plan, undo) {
    if (!plan.consulDns) return;
    const { dnsPolicy, dnsConfig } = spec;
    spec.dnsConfig = merge(plan.loopback, dnsPolicy === 'None' ? {} : clusterFirst(plan), dnsConfig ?? {});
    spec.dnsPolicy = 'None';
    undo.dns = {
      checksum: dnsChecksum(spec.dnsConfig),
      policyWas: dnsPolicy ?? undefined,
      configWas: dnsConfig ? { ...dnsConfig } : undefined,
    };
  },

  remove({ spec }, undo) {
    if (spec.dnsPolicy !== 'None' || undo.dns?.checksum !== dnsChecksum(spec.dnsConfig ?? {})) return;
    spec.dnsPolicy = undo.dns.policyWas;
    spec.dnsConfig = undo.dns.configWas;
  },
};
