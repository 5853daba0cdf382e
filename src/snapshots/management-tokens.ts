import { type Token, writeAcl } from '../consul/acl-admin.ts';
import type { ConsulClient } from '../consul/client.ts';
import { ignoring } from '../consul/errors.ts';
import { readArchive } from './archive.ts';

/** The policy global-management has this id in every Consul. */
const MANAGEMENT_POLICY = '00000000-0000-0000-0000-000000000001';
/** A token's field, as MessagePack has it: the name, two or three bytes for the length, and the UUID. */
const SECRET_OR_POLICY = new RegExp(`SecretID.{2,3}([0-9a-f]{8}-[0-9a-f-]{27})|${MANAGEMENT_POLICY}`, 'gis');
const LONGEST_MATCH = 'SecretID'.length + 3 + MANAGEMENT_POLICY.length;

/**
 * The secrets on either side of each mention of global-management in a snapshot. Its management tokens are among
 * them, in whichever order a release of Consul writes a token's fields. Throws unless the snapshot is whole.
 */
export async function likelyManagementTokens(file: string): Promise<string[]> {
  const likely = new Set<string>();
  let lastSecret: string | undefined;
  let followsPolicy = false;
  let unmatched = '';
  await readArchive(file, (piece) => {
    const text = unmatched + piece;
    let matchedUpTo = 0;
    for (const { 0: match, 1: secret, index } of text.matchAll(SECRET_OR_POLICY)) {
      matchedUpTo = index + match.length;
      if (secret && followsPolicy) likely.add(secret);
      if (!secret && lastSecret) likely.add(lastSecret);
      lastSecret = secret ?? lastSecret;
      followsPolicy = !secret;
    }
    unmatched = text.slice(Math.max(matchedUpTo, text.length - LONGEST_MATCH));
  });
  return [...likely];
}

/** A client with the first of the tokens that has global-management. The leader answers, so a restore shows at once. */
export async function asManagement(
  consul: ConsulClient,
  tokens: string[],
  signal: AbortSignal,
): Promise<ConsulClient | undefined> {
  for (const token of tokens) {
    const client = consul.with({ token: () => token });
    const asked = client.get<Token>('/v1/acl/token/self', signal);
    const found = await ignoring(asked, 'token-not-found', 'not-found', 'permission-denied', 'acls-disabled');
    if (found?.Policies?.some(({ ID }) => ID === MANAGEMENT_POLICY)) return client;
  }
  return undefined;
}

export async function createManagementToken(manager: ConsulClient, secret: string, signal: AbortSignal): Promise<void> {
  const Description = 'Bootstrap token, kept by consul-injector through the restore of a snapshot';
  const token = { SecretID: secret, Description, Policies: [{ ID: MANAGEMENT_POLICY }] };
  await writeAcl(manager, 'token', undefined, token, signal);
}
