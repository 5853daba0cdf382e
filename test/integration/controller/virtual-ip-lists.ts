import type { CallFault, ProxiedCall } from '../../support/fault-proxy.ts';
import type { Cluster } from './fixture.ts';

export const ASSIGN_PATH = '/v1/internal/service-virtual-ip';
export const CHAIN_PATH = '/v1/discovery-chain/';

export const answerWith = (body: unknown, status = 200) => ({ status, body: JSON.stringify(body) });

/** Each name's manual virtual IPs, in Consul itself. A Consul before 1.16 has none, so there a stand-in keeps them. */
export function virtualIpLists(c: Cluster) {
  const keeper = c.consul.atLeast(1, 16) ? consulsLists(c) : standInLists();
  const lists = {
    ...keeper,
    /** Sees each call of the controller to Consul first, and may delay or spoil it. */
    fault: (_call: ProxiedCall): CallFault | Promise<CallFault> => undefined,
  };
  c.consulProxy.fault = async (call) => (await lists.fault(call)) ?? keeper.answer(call);
  return lists;
}

function consulsLists({ consul }: Cluster) {
  return {
    of: async (name: string): Promise<string[]> =>
      ((await consul.ok('GET', CHAIN_PATH + name)).Chain.ManualVirtualIPs ?? []).sort(),
    clear: (name: string) => consul.ok('PUT', ASSIGN_PATH, { Service: name, ManualVIPs: [] }),
    answer: () => undefined,
  };
}

function standInLists() {
  const lists = new Map<string, string[]>();
  return {
    of: async (name: string) => lists.get(name)?.toSorted() ?? [],
    clear: async (name: string) => lists.delete(name),
    answer(call: ProxiedCall) {
      const { path } = call;
      // Told that the servers are newer, the controller sends a proxy's mode and an entry's meta, which they refuse.
      call.body = call.body.replace(',"Mode":"transparent"', '');
      if (path === '/v1/config') return answerWith(true);
      if (path === '/v1/catalog/service/consul') {
        return answerWith([{ ServiceID: 'consul', ServiceMeta: { version: '1.16.4' } }]);
      }
      if (path.startsWith(CHAIN_PATH)) {
        return answerWith({ Chain: { ManualVirtualIPs: lists.get(path.slice(CHAIN_PATH.length)) } });
      }
      if (path !== ASSIGN_PATH) return undefined;
      const { Service, ManualVIPs } = JSON.parse(call.body);
      lists.set(Service, ManualVIPs);
      return answerWith({ Found: true });
    },
  };
}
