import { deleteAcl, listAuthMethods, listRoles, readAcl, writeAcl } from '../consul/acl-admin.ts';
import { ensureBindingRules, type LoginSettings } from './binding-rules.ts';
import { isOwnedBy, ownerMark } from '../consul/owner-mark.ts';
import type { Reviewer } from './reviewer.ts';
import type { Run } from './progress.ts';

export const IN_CLUSTER_API_SERVER = 'https://kubernetes.default.svc';

export interface AuthMethodSettings extends LoginSettings {
  name: string;
  /** The API server, as Consul's servers reach it. */
  host: string | undefined;
  /** The host of a new method if none is given. An existing method keeps its host, wherever acl-init is run from. */
  defaultHost: string;
  /** The CA of `host`, if it is not the cluster's own. */
  caBundle: string | undefined;
}

export async function ensureAuthMethod(run: Run, settings: AuthMethodSettings, reviewer: Reviewer): Promise<void> {
  const { clusterId } = settings;
  const { consul, progress } = run;
  const what = `auth method ${settings.name}`;
  await progress.until(what, async (signal) => {
    const found = await readAcl(consul, 'auth-method', settings.name, signal);
    if (found && !isOwnedBy(found, clusterId)) {
      progress.say('warning', `${what} was not made by consul-injector for this cluster, so it is left as it is`);
      return;
    }
    const Host = settings.host ?? found?.Config.Host ?? settings.defaultHost;
    // An outside address may have its own CA, so the stored CA is kept while that address is unchanged.
    const keptCa =
      Host === found?.Config.Host && !Host.startsWith(IN_CLUSTER_API_SERVER) ? found.Config.CACert : undefined;
    const Config = { Host, CACert: settings.caBundle ?? keptCa ?? reviewer.caBundle, ServiceAccountJWT: reviewer.jwt };
    const fields = Object.keys(Config) as (keyof typeof Config)[];
    if (fields.some((field) => found?.Config[field] !== Config[field])) {
      const Description = `Pods log in with their service account. ${ownerMark(clusterId)}`;
      const method = { ...found, Name: settings.name, Type: 'kubernetes', Description, Config };
      await writeAcl(consul, 'auth-method', found?.Name, method, signal);
      progress.say(found ? 'updated' : 'created', `${what}, which reaches Kubernetes at ${Host}`);
    }
    await ensureBindingRules(run, settings.name, settings, signal);
  });
}

/** Deletes this cluster's auth methods, whatever their names, and its roles. A method's rules and tokens go with it. */
export async function removeAuthMethods({ consul, progress }: Run, clusterId: string): Promise<void> {
  await progress.until('the auth method to be removed', async (signal) => {
    for (const { Name, Description } of await listAuthMethods(consul, signal)) {
      if (!isOwnedBy({ Description }, clusterId)) continue;
      await deleteAcl(consul, 'auth-method', Name, signal);
      progress.say('removed', `auth method ${Name}, with its rules and tokens`);
    }
    const roles = (await listRoles(consul, signal)).filter((role) => isOwnedBy(role, clusterId));
    for (const { ID } of roles) await deleteAcl(consul, 'role', ID, signal);
    if (roles.length > 0) progress.say('removed', `${roles.length} role(s) that the injector made`);
  });
}
