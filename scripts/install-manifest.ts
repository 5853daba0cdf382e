import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

export const INSTALL_MANIFEST = 'manifests/install.yaml';

const CHART = fileURLToPath(new URL('../manifests/chart', import.meta.url));
const NAME = 'consul-injector';

const PREAMBLE = `# Rendered from manifests/chart with its default values by \`npm run generate\`. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: ${NAME}
  labels:
    pod-security.kubernetes.io/enforce: restricted
`;

/** The text of `INSTALL_MANIFEST`. `helm` is the program to render with. */
export function renderInstallManifest(helm = 'helm'): string {
  const rendered = execFileSync(helm, ['template', NAME, CHART, `--namespace=${NAME}`], { encoding: 'utf8' });
  // Releases of Helm differ in the blank lines that they leave between documents.
  return PREAMBLE + rendered.replace(/\n+(?=---\n|$)/g, '\n');
}
