import { existsSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { JWK } from 'jose';
import type { Clock } from '../../runtime/clock.ts';
import { derivedUuid } from './derived-uuid.ts';
import { isSealedFor, makeKeyPair, openToken } from './sealed-token.ts';

// Where the chart mounts each of these, under one directory. The agent loads the *.json in generated/.
const PRIVATE_KEY = 'generated/key.jwk';
const SEALED_TOKEN = 'pod/sealed-token';
const GOSSIP_KEY = 'gossip/key';

const POLL_MS = 200;

export interface AgentPod {
  directory: string;
  nodeName: string;
  podName: string;
  podIp: string;
  hostIp: string;
  /** DNS queries carry no token, so the agent answers them with its own. */
  servesDns: boolean;
}

/** Keeps a new private key for the pod, and returns the public one as text. */
export async function makePodKey(directory: string): Promise<string> {
  const { publicKey, privateKey } = makeKeyPair();
  await writeFile(join(directory, PRIVATE_KEY), JSON.stringify(privateKey), { mode: 0o600 });
  return JSON.stringify(publicKey);
}

/** Waits for the token that is sealed for the pod's key. Undefined if the pod has no key, as without ACLs. */
export async function awaitToken(directory: string, clock: Clock, signal: AbortSignal): Promise<string | undefined> {
  if (!existsSync(join(directory, PRIVATE_KEY))) return undefined;
  const key: JWK = JSON.parse(await readFile(join(directory, PRIVATE_KEY), 'utf8'));
  while (!signal.aborted) {
    const sealed = await readFile(join(directory, SEALED_TOKEN), 'utf8');
    if (await isSealedFor(sealed, key)) return openToken(sealed, key);
    await clock.sleep(POLL_MS, signal);
  }
  throw new Error("this pod was given no token; read the log of the release's client-tokens Deployment");
}

async function readGossipKey(directory: string): Promise<string | undefined> {
  if (!existsSync(join(directory, GOSSIP_KEY))) return undefined;
  const key = (await readFile(join(directory, GOSSIP_KEY), 'utf8')).trim();
  // An empty key would turn encryption off.
  if (!key) throw new Error("the gossip key's Secret is empty; put the servers' key in it");
  return key;
}

/** Writes the part of an agent's configuration that differs from pod to pod, or is secret. */
export async function writeAgentFiles(pod: AgentPod, token: string | undefined): Promise<void> {
  const { directory } = pod;
  const identity = {
    node_name: pod.nodeName,
    // Consul keeps a name for the id that holds it, so an agent that replaces a killed one must have the same id.
    node_id: derivedUuid('client agent', pod.nodeName),
    encrypt: await readGossipKey(directory),
    acl: token && { tokens: { agent: token, dns: pod.servesDns ? token : undefined } },
  };
  await writeFile(join(directory, 'generated/identity.json'), JSON.stringify(identity));
  const words: Record<string, string> = { HOST_IP: pod.hostIp, POD_IP: pod.podIp, HOSTNAME: pod.podName };
  const extra = await readFile(join(directory, 'config/extra.json.in'), 'utf8');
  // Files are loaded in the order of their names, so the user's settings win.
  await writeFile(
    join(directory, 'generated/overrides.json'),
    extra.replace(/HOST_IP|POD_IP|HOSTNAME/g, (word) => words[word] ?? word),
  );
}
