import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import https from 'node:https';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { programPath } from '../../support/programs.ts';
import { bodyOf, rawRequest } from '../../support/raw-request.ts';
import { API_SERVER, FIRST_NODE, NODES } from './addresses.ts';
import { nodeFolder } from './cluster-files.ts';
import { run } from './command.ts';
import { tunnelAgent } from './tunnel.ts';

export interface KubeObject {
  apiVersion: string;
  kind: string;
  metadata: { name: string; namespace?: string; [field: string]: unknown };
  [field: string]: unknown;
}

export type Cluster = ReturnType<typeof openCluster>;

/** The running cluster whose state is in `folder`, as its administrator. */
export function openCluster(folder: string) {
  const read = (name: string) => readFileSync(join(folder, name), 'utf8');
  const kubeconfig = join(folder, 'kubeconfig');
  const agent = tunnelAgent(folder, { ca: read('ca.crt') });
  const plainAgent = tunnelAgent(folder);
  const authorization = `Bearer ${read('users.csv').split(',')[0]}`;

  const pidFile = (node: string) => join(nodeFolder(folder, node), 'pid');
  /** A process whose namespaces are the node's. */
  const pidOf = (node: string) => readFileSync(pidFile(node), 'utf8').trim();

  /** The command line that runs a program on a node, where `kubectl` and `helm` find the cluster. */
  const onNode = (command: string[], node = FIRST_NODE.name) => [
    'nsenter',
    `--target=${pidOf(node)}`,
    '--all',
    `--wdns=${process.cwd()}`,
    'env',
    `HOME=${folder}`,
    `KUBECONFIG=${kubeconfig}`,
    ...command,
  ];

  /** A PATCH is a strategic merge unless `type` names another, such as `merge-patch+json`. */
  const request = (method: string, path: string, body?: unknown, type = 'strategic-merge-patch+json') => {
    const headers = { authorization, 'content-type': `application/${method === 'PATCH' ? type : 'json'}` };
    return rawRequest(method, API_SERVER + path, { body, headers, agent });
  };
  const ok = (...args: Parameters<typeof request>) => bodyOf(`${args[0]} ${args[1]}`, request(...args));

  /** Resolves once the API server streams, and then gives each line of a watch or a followed log. */
  async function stream(path: string): Promise<AsyncIterable<string>> {
    // A stream may be silent for longer than the agent lets a connection idle.
    const [response] = await once(
      https.get(API_SERVER + path, { agent, headers: { authorization }, timeout: 0 }),
      'response',
    );
    if (response.statusCode !== 200) throw new Error(`GET ${path}: ${response.statusCode}`);
    // A stream that breaks off just ends. Readline passes the error on even after that.
    const lines = createInterface({ input: response.on('error', () => lines.close()) }).on('error', () => {});
    const iterator = lines[Symbol.asyncIterator]();
    return {
      async *[Symbol.asyncIterator]() {
        try {
          yield* iterator;
        } finally {
          response.destroy();
        }
      },
    };
  }

  return {
    folder,
    kubeconfig,
    pidOf,
    onNode,
    request,
    ok,
    stream,
    run: (command: string[], input?: string) => run(onNode(command), { input }),
    runOn: (node: string, command: string[]) => run(onNode(command, node)),
    runOnEveryNode: (command: string[]) =>
      Promise.all(NODES.filter(({ name }) => existsSync(pidFile(name))).map(({ name }) => run(onNode(command, name)))),
    kubectl: (args: string[], input?: string) => run(onNode([programPath('kubectl'), ...args]), { input }),
    helm: (args: string[], input?: string) => run(onNode([programPath('helm'), ...args]), { input }),
    /** Creates the object or brings it up to date. */
    apply: (object: KubeObject) =>
      ok('PATCH', `${pathOf(object)}?fieldManager=e2e&force=true`, object, 'apply-patch+yaml'),
    /** Plain HTTP from the first node to the IP address of a pod or Service. */
    get: (url: string) => rawRequest('GET', url, { agent: plainAgent }),
  };
}

export function pathOf({ apiVersion, kind, metadata }: KubeObject) {
  // Some kinds, such as ServiceIntentions, are plural already.
  const plural = `${kind
    .toLowerCase()
    .replace(/(?<!s)s$/, '')
    .replace(/(?<!a)y$/, 'ie')
    .replace(/ss$/, 'sse')}s`;
  const scope = metadata.namespace ? `/namespaces/${metadata.namespace}` : '';
  return `${apiVersion === 'v1' ? '/api' : '/apis'}/${apiVersion}${scope}/${plural}/${metadata.name}`;
}
