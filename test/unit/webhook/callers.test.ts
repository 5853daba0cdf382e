import { exportJWK, generateKeyPair, SignJWT } from 'jose';
import { expect, it } from 'vitest';
import { tokenCheck } from '../../../src/webhook/callers.ts';

// A real cluster does not, on demand, sign for another issuer, age a token or change its key.
async function signer(kid: string) {
  const { publicKey, privateKey } = await generateKeyPair('ES256');
  const sign = (claims = {}) =>
    new SignJWT({ iss: 'cluster', aud: 'us', sub: 'api-server', exp: 10_000, ...claims })
      .setProtectedHeader({ alg: 'ES256', kid })
      .sign(privateKey);
  return { jwk: { ...(await exportJWK(publicKey)), kid }, sign };
}

function checkAgainst(keys: object[]) {
  const cluster = { keys, now: 0, keyReads: 0 };
  const call = async ({ path }) =>
    path.endsWith('jwks') && ++cluster.keyReads ? { keys: cluster.keys } : { issuer: 'cluster' };
  const check = tokenCheck(
    { subjects: ['api-server'], audience: 'us' },
    { call } as any,
    { now: () => cluster.now } as any,
  );
  const outcome = (token) =>
    check({ headers: { authorization: `Bearer ${token}` } } as any).then(
      () => 'let in',
      ({ message }) => message,
    );
  return { cluster, outcome };
}

it.each([
  [{ iss: 'elsewhere' }, '"iss"'],
  [{ exp: -60 }, '"exp"'],
  [{ exp: undefined }, '"exp"'],
])('refuses a token with %j', async (claims, cause) => {
  const { jwk, sign } = await signer('a');
  expect(await checkAgainst([jwk]).outcome(await sign(claims))).toContain(cause);
});

it('learns a new key, without letting unknown ones flood the API server', async () => {
  const [old, next] = [await signer('old'), await signer('next')];
  const { cluster, outcome } = checkAgainst([old.jwk]);
  expect(await outcome(await old.sign())).toBe('let in');
  cluster.keys = [next.jwk];
  for (let tries = 0; tries < 5; tries++) expect(await outcome(await next.sign())).toContain('no applicable key');
  expect(cluster.keyReads).toBe(1);
  cluster.now = 10_000;
  expect(await outcome(await next.sign())).toBe('let in');
  expect(await outcome(await old.sign())).toContain('no applicable key');
});
