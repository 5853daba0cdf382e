import { expect, it } from 'vitest';
import { judgeToken, TOKEN_META, withSpent } from '../../../src/features/peering/used-tokens.ts';

const token = { text: '', digest: 'new', peeringId: 'theirs', addresses: [] };
const peering = (State: any, digest?: string, PeerID = 'theirs') => ({
  ID: 'ours',
  Name: 'east',
  State,
  PeerID,
  Meta: digest ? { [TOKEN_META]: digest } : undefined,
});
const sent = (at: number, digest = 'new') => ({ spent: [], sending: { digest, at } });
const [NOW, JUST_NOW, LONG_AGO] = [100_000, 99_000, 0];

it.for([
  ['a first token', undefined, undefined, 'unused'],
  ['the token of a peering that consul-k8s made', undefined, peering('FAILING'), 'spent'],
  ['a token that consul-k8s failed to deliver', undefined, peering('PENDING'), 'unused'],
  ['a token for a peering that consul-k8s saw end', undefined, peering('TERMINATED', undefined, 'earlier'), 'unused'],
  ['the last token, with the annotation lost', undefined, peering('ACTIVE', 'new'), 'spent'],
  ['a new token, with the annotation lost', undefined, peering('ACTIVE', 'old'), 'unused'],
  ['a token from before the last', { spent: ['newer', 'new'] }, peering('ACTIVE', 'newer'), 'spent'],
  ['a refused token', { spent: ['new'], refused: 'new' }, peering('PENDING', 'new'), 'refused'],
  ['a token that did not reach the peer', { spent: ['old'] }, peering('FAILING', 'new'), 'unused'],
  ['a lost answer, once the peering is up', sent(JUST_NOW), peering('ESTABLISHING', 'new'), 'spent'],
  ['a lost answer that nothing explains', sent(LONG_AGO), peering('FAILING', 'new'), 'spent'],
  ['a call that may be under way', sent(JUST_NOW), peering('PENDING', 'new'), 'in-flight'],
  ['a token behind a call that may be under way', sent(JUST_NOW, 'old'), peering('ACTIVE', 'old'), 'in-flight'],
  ['a call that never arrived', sent(LONG_AGO), peering('ACTIVE', 'old'), 'unused'],
  ['a lost answer that left the peering pending', sent(LONG_AGO), peering('PENDING', 'new'), 'unused'],
  ['a lost answer that left the peering terminated', sent(LONG_AGO), peering('TERMINATED', 'new'), 'unused'],
] as any[])('%s', ([, used, stored, verdict]) => {
  expect(judgeToken({ token, used, peering: stored, isSecretInStatus: false, now: NOW })).toBe(verdict);
});

it('takes the word of consul-k8s that a Secret was used, even if its peering is gone', () => {
  expect(judgeToken({ token, used: undefined, peering: undefined, isSecretInStatus: true, now: NOW })).toBe('spent');
});

it('forgets the oldest tokens first', () => {
  const used = Array.from({ length: 25 }, (_, n) => String(n)).reduce(withSpent, undefined);
  expect([used.spent.length, used.spent[0], used.spent.at(-1)]).toEqual([20, '24', '5']);
});
