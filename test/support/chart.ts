import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { parseAllDocuments } from 'yaml';
import { programPath } from './programs.ts';

export const CHART = fileURLToPath(new URL('../../manifests/chart', import.meta.url));

/** Runs Helm with `values` on its standard input. It reaches no cluster but that of `kubeconfig`. */
export function helm(args: string[], values: object = {}, cluster?: { kubeconfig: string; dir: string }) {
  const env = { PATH: process.env.PATH, HOME: cluster?.dir ?? '/nonexistent', KUBECONFIG: cluster?.kubeconfig };
  return new Promise<string>((resolve, reject) => {
    const child = execFile(programPath('helm'), args, { env }, (error, stdout, stderr) =>
      error ? reject(new Error(`helm ${args[0]}: ${stderr || stdout || error.message}`)) : resolve(stdout),
    );
    child.stdin?.on('error', () => {}).end(JSON.stringify(values));
  });
}

export function parseObjects(text: string): any[] {
  return parseAllDocuments(text, { version: '1.1' })
    .map((document) => {
      if (document.errors[0]) throw document.errors[0];
      return document.toJS();
    })
    .filter(Boolean);
}

export async function renderChart(
  values: object = {},
  { release = 'consul-injector', namespace = 'consul-injector' } = {},
) {
  const text = await helm(['template', release, CHART, `--namespace=${namespace}`, '--values=-'], values);
  const objects = parseObjects(text);
  const find = (kind: string, name?: string) =>
    objects.find((object) => object.kind === kind && (name === undefined || object.metadata.name === name));
  return { text, objects, find };
}

/** Where the API server keeps objects like this one, which is of a built-in kind. */
export function collectionOf({ apiVersion, kind, metadata }: any) {
  const scope = metadata.namespace ? `/namespaces/${metadata.namespace}` : '';
  return `/${apiVersion === 'v1' ? 'api' : 'apis'}/${apiVersion}${scope}/${kind.toLowerCase().replace(/y$/, 'ie')}s`;
}

/** A container's arguments and plain variables as its process gets them from the kubelet. */
export function commandLineOf(container: { args: string[]; env?: { name: string; value?: string }[] }) {
  const unescape = (text: string) => text.replaceAll('$$', '$');
  const plain = (container.env ?? []).filter(({ value }) => value !== undefined);
  return {
    args: container.args.map(unescape),
    env: Object.fromEntries(plain.map(({ name, value }) => [name, unescape(value)])),
  };
}
