import type { CallFault, ProxiedCall } from '../../support/fault-proxy.ts';
import type { Cluster } from './fixture.ts';

export type Catalog = Awaited<ReturnType<typeof readCatalog>>;

/** What callers read of each of the cluster's proxy instances. `pod` is undefined for an address entry. */
export async function readCatalog(c: Cluster) {
  const readNode = async ({ Node }) => {
    const [listed, checks] = await Promise.all(
      ['catalog/node-services', 'health/node'].map((path) => c.consul.ok('GET', `/v1/${path}/${Node}`)),
    );
    const proxies: any[] = (listed?.Services ?? []).filter(({ Kind }) => Kind === 'connect-proxy');
    return proxies.map(({ ID, Address, Meta, Proxy, TaggedAddresses }) => {
      const isEntry = Node.startsWith('service-addresses-');
      // A Consul with no transparent proxy has no such field.
      const isDirect = c.consul.atLeast(1, 10) ? Proxy.TransparentProxy?.DialedDirectly : isEntry;
      return {
        name: Proxy.DestinationServiceName as string,
        pod: isEntry ? undefined : (Meta['pod-name'] as string),
        virtual: TaggedAddresses?.virtual?.Address as string | undefined,
        direct: isDirect ? (Address as string) : undefined,
        // Consul takes an instance with no check for healthy.
        isPassing: checks.every(({ ServiceID, Status }) => ServiceID !== ID || Status === 'passing') as boolean,
      };
    });
  };
  return (await Promise.all(((await c.nodes()) as any[]).map(readNode))).flat();
}

const namesAt = (catalog: Catalog, ip: string) => [
  ...new Set(catalog.filter(({ virtual, direct }) => virtual === ip || direct === ip).map(({ name }) => name)),
];

/** The address's form. The two in capitals make callers refuse their whole listener. */
export function formOf(catalog: Catalog, ip: string) {
  const carriers = catalog.filter(({ virtual }) => virtual === ip);
  if (namesAt(catalog, ip).length > 1) return 'UNDER TWO NAMES';
  if (catalog.some(({ direct }) => direct === ip)) return carriers.length > 0 ? 'VIRTUAL AND DIRECT' : 'direct';
  const places = new Set(carriers.map(({ pod }) => (pod ? 'pods' : 'entry')));
  return ['pods', 'entry'].filter((place: any) => places.has(place)).join('-and-') || 'absent';
}

export const isCatalogWrite = ({ path }: ProxiedCall) => /^\/v1\/(txn|catalog\/(de)?register)$/.test(path);

const withoutRepeats = (values: string[]) => values.filter((value, n) => value !== values[n - 1]);

export type History = Awaited<ReturnType<typeof recordCatalog>>;

/** Passes the controller's writes to the catalog one at a time, and reads Consul after each. */
export async function recordCatalog(c: Cluster) {
  let states = [await readCatalog(c)];
  let turn: Promise<unknown> = Promise.resolve();
  const inTurn = <T>(work: () => Promise<T>) => {
    const done = turn.then(work);
    turn = done.catch(() => {});
    return done;
  };
  const over = async <T>(read: (catalog: Catalog) => T) => inTurn(async () => states.map(read));
  const history = {
    /** Sees each call of the controller to Consul first, and may delay or spoil it. */
    fault: (_call: ProxiedCall): CallFault | Promise<CallFault> => undefined,
    write: ({ method, path, body }: ProxiedCall) =>
      inTurn(async () => {
        const answer = await c.consul.request(method, path, JSON.parse(body), { token: c.token });
        states.push(await readCatalog(c));
        return { status: answer.status, body: JSON.stringify(answer.body) };
      }),
    /** Forgets all but the present, which is after `change`. */
    restart: (change?: () => Promise<unknown>) =>
      inTurn(async () => {
        await change?.();
        states = [await readCatalog(c)];
      }),
    /** Each form that the Service's address has had, in order. */
    forms: async ({ spec }, ip: string = spec.clusterIP) => withoutRepeats(await over((state) => formOf(state, ip))),
    /** Each name that it has led to, in order. */
    names: async ({ spec }) => withoutRepeats(await over((state) => namesAt(state, spec.clusterIP).join())),
    /** Every pod to which Consul could have sent a call to it. */
    async reached({ spec }) {
      const pods = await over((state) => {
        const names = state.filter(({ virtual }) => virtual === spec.clusterIP).map(({ name }) => name);
        return state
          .filter(({ name, isPassing }) => isPassing && names.includes(name))
          .map(({ pod }) => pod ?? 'entry');
      });
      return [...new Set(pods.flat())].sort();
    },
  };
  c.consulProxy.fault = async (call) =>
    (await history.fault(call)) ?? (isCatalogWrite(call) ? history.write(call) : undefined);
  return history;
}
