import { deleteAcl, listAuthMethods, listBindingRules, readAcl, writeAcl } from '../consul/acl-admin.ts';
import { ownerMark } from './grants.ts';
import type { Reviewer } from './reviewer.ts';
import type { Run } from './run.ts';

export const IN_CLUSTER_API_SERVER = 'https://kubernetes.default.svc';

export interface AuthMethodSettings {
  name: string;
  /** The API server, as Consul's servers reach it. */
  host: string | undefined;
  /** For a new method when no host is given. One that exists keeps its own, so a run from elsewhere breaks nothing. */
  defaultHost: string;
  /** In place of the cluster's own CA. */
  caBundle: string | undefined;
  selector: string;
}

const isOurs = (description: string | undefined, clusterId: string): boolean =>
  description?.endsWith(ownerMark(clusterId)) ?? false;

async function ensureBindingRule(
  run: Run,
  clusterId: string,
  settings: AuthMethodSettings,
  signal: AbortSignal,
): Promise<void> {
  const { consul, progress } = run;
  const { name, selector } = settings;
  const wanted = {
    AuthMethod: name,
    Description: `Names a pod's service after its service account. ${ownerMark(clusterId)}`,
    Selector: selector,
    BindType: 'service',
    BindName: '${serviceaccount.name}',
  };
  const rules = await listBindingRules(consul, name, signal);
  const [rule, ...duplicates] = rules
    .filter(({ Description }) => isOurs(Description, clusterId))
    .sort((a, b) => a.CreateIndex - b.CreateIndex);
  if (!rule) {
    await writeAcl(consul, 'binding-rule', undefined, wanted, signal);
    progress.say('created', `the binding rule of ${name}`);
    // Consul lets two runs make one each. Both then look again, and agree that the older stays.
    return ensureBindingRule(run, clusterId, settings, signal);
  }
  for (const { ID } of duplicates) await deleteAcl(consul, 'binding-rule', ID, signal);
  if (rule.Selector === selector && rule.BindType === wanted.BindType && rule.BindName === wanted.BindName) return;
  await writeAcl(consul, 'binding-rule', rule.ID, wanted, signal);
  progress.say('updated', `the binding rule of ${name}`);
}

export async function ensureAuthMethod(
  run: Run,
  clusterId: string,
  settings: AuthMethodSettings,
  reviewer: Reviewer,
): Promise<void> {
  const { consul, progress } = run;
  const what = `auth method ${settings.name}`;
  await progress.until(what, async (signal) => {
    const found = await readAcl(consul, 'auth-method', settings.name, signal);
    if (found && !isOurs(found.Description, clusterId)) {
      progress.say('warning', `${what} was not made by consul-injector for this cluster, so it is left as it is`);
      return;
    }
    const Host = settings.host ?? found?.Config.Host ?? settings.defaultHost;
    // Only the in-cluster address is sure to show the cluster's own CA.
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
    await ensureBindingRule(run, clusterId, settings, signal);
  });
}

/** Under whatever names they were made. Consul deletes a method's rules and tokens with it. */
export async function removeAuthMethods({ consul, progress }: Run, clusterId: string): Promise<void> {
  await progress.until('the auth method to be removed', async (signal) => {
    for (const { Name, Description } of await listAuthMethods(consul, signal)) {
      if (!isOurs(Description, clusterId)) continue;
      await deleteAcl(consul, 'auth-method', Name, signal);
      progress.say('removed', `auth method ${Name}, with its rules and tokens`);
    }
  });
}
