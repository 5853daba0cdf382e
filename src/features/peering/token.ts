import { createHash } from 'node:crypto';
import type { V1Secret } from '@kubernetes/client-node';
import * as z from 'zod';

export interface PeeringToken {
  /** The token itself. Never log it. */
  text: string;
  /** Tells one token from another, and gives nothing away. */
  digest: string;
  /** The id of the peering on the side that made the token. */
  peeringId: string;
  /** Where that side is dialled. */
  addresses: string[];
}

const tokenSchema = z.object({
  PeerID: z.string().min(1),
  EstablishmentSecret: z.string().min(1),
  ServerAddresses: z.array(z.string()).nullish(),
  ManualServerAddresses: z.array(z.string()).nullish(),
});

const decode = (base64: string): string => Buffer.from(base64, 'base64').toString();

/**
 * The peering token under a Secret's key. Undefined if the key holds anything else, which is then sent nowhere and
 * quoted nowhere.
 */
export function tokenIn(secret: V1Secret | undefined, key: string): PeeringToken | undefined {
  try {
    const text = decode(secret?.data?.[key] ?? '').replace(/\s/g, '');
    const fields = tokenSchema.parse(JSON.parse(decode(text)));
    return {
      text,
      digest: createHash('sha256').update(fields.EstablishmentSecret).digest('hex').slice(0, 16),
      peeringId: fields.PeerID,
      addresses: [...new Set([...(fields.ManualServerAddresses ?? []), ...(fields.ServerAddresses ?? [])])],
    };
  } catch {
    return undefined;
  }
}
