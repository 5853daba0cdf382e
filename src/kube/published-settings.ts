import type { V1ConfigMap } from '@kubernetes/client-node';
import * as z from 'zod';
import type { KubeClient } from './client.ts';
import { CONFIG_MAPS } from './resources.ts';

/** The texts that a command was given for each flag, whether as arguments or in variables. Other flags have their defaults. */
export type GivenFlags = Record<string, string[]>;

/** The chart gives the injector's Deployment and its Lease this name. */
interface Injector {
  namespace: string;
  name: string;
}

const KEY = 'flags.json';
const nameOf = ({ name }: Injector): string => `${name}-settings`;

/** Finds the ConfigMap with a list call, since a role that may list ConfigMaps may lack `get`. */
async function find(kube: KubeClient, injector: Injector, signal: AbortSignal): Promise<V1ConfigMap | undefined> {
  const selection = { namespace: injector.namespace, fieldSelector: `metadata.name=${nameOf(injector)}` };
  return (await kube.list(CONFIG_MAPS, selection, signal))[0];
}

/** What the leader runs with, or last ran with. Undefined until a replica has led. */
export async function readPublishedFlags(
  kube: KubeClient,
  injector: Injector,
  signal: AbortSignal,
): Promise<GivenFlags | undefined> {
  const text = (await find(kube, injector, signal))?.data?.[KEY];
  if (!text) return undefined;
  try {
    return z.record(z.string(), z.array(z.string())).parse(JSON.parse(text));
  } catch {
    throw new Error(
      `ConfigMap ${injector.namespace}/${nameOf(injector)} is damaged; delete it, and the injector writes it again`,
    );
  }
}

export async function publishFlags(
  kube: KubeClient,
  injector: Injector,
  flags: GivenFlags,
  signal: AbortSignal,
): Promise<void> {
  const place = { namespace: injector.namespace, name: nameOf(injector) };
  const data = { [KEY]: JSON.stringify(flags) };
  const found = await find(kube, injector, signal);
  if (!found) await kube.create(CONFIG_MAPS, place.namespace, { metadata: place, data }, signal);
  else if (found.data?.[KEY] !== data[KEY]) await kube.update(CONFIG_MAPS, place, { ...found, data }, signal);
}
