import { createHmac } from 'node:crypto';

/** Text in the form of a UUID, as Consul wants for a node's id and a token's secret. The same inputs give the same one. */
export function derivedUuid(key: string, subject: string): string {
  const digest = createHmac('sha256', key).update(subject).digest('hex');
  return digest.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
}
