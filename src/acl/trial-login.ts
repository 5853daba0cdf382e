import { isConsulError } from '../consul/errors.ts';
import { deleteToken, listTokens, login, loginMetaOf, logout } from '../consul/tokens.ts';
import { NotYet, type Run } from './progress.ts';
import type { Reviewer } from './reviewer.ts';

const TRIAL_META = 'acl-init-trial';
const LOGIN_PATIENCE_MS = 60_000;

/** Tests the auth method by logging in as the reviewer's account, which goes the same way as a pod's login. */
export async function tryLogin(run: Run, clusterId: string, authMethod: string, reviewer: Reviewer): Promise<void> {
  const { consul, progress } = run;
  await progress.until('a trial login', async (signal) => {
    // A run that was killed between login and logout left its token behind.
    for (const token of await listTokens(consul, { authMethod }, signal)) {
      if (loginMetaOf(token)[TRIAL_META] === clusterId) await deleteToken(consul, token.AccessorID, signal);
    }
    const meta = { [TRIAL_META]: clusterId };
    try {
      const trial = { authMethod, bearerToken: reviewer.jwt, meta, patienceMs: LOGIN_PATIENCE_MS };
      const { SecretID } = await login(consul, trial, signal);
      await logout(consul.with({ token: () => SecretID }), signal);
    } catch (error) {
      if (isConsulError(error, 'server-error')) {
        throw new NotYet(`${error.message}; check --auth-method-host, its CA and the reviewer's permissions`);
      }
      // The reviewer's account may own no name. Consul says so only after Kubernetes has vouched for the token.
      if (!isConsulError(error, 'permission-denied')) throw error;
    }
    progress.say('ok', `${authMethod} has Kubernetes review logins`);
  });
}
