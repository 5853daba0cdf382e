import { installPrograms } from '../../support/programs.ts';
import { run } from './command.ts';

const DEBIAN_PACKAGES = [
  'buildah',
  'busybox-static',
  'conntrack',
  'containerd',
  'containernetworking-plugins',
  'curl',
  'debootstrap',
  'iproute2',
  'iptables',
  'runc',
];

export function requireRoot() {
  if (process.platform === 'linux' && process.getuid?.() === 0) return;
  throw new Error('The end-to-end tests run a kubelet, so they need Linux and root: sudo -E npm run test:e2e');
}

export async function installDebianPackages() {
  const listing = await run(['dpkg-query', '--show', '--showformat=${Package} ${db:Status-Status}\n']).catch(() => {
    throw new Error(`The end-to-end tests need Debian, for its packages ${DEBIAN_PACKAGES.join(', ')}.`);
  });
  const missing = DEBIAN_PACKAGES.filter((name) => !listing.split('\n').includes(`${name} installed`));
  if (missing.length === 0) return;
  console.log(`Installing ${missing.join(', ')}`);
  const env = { ...process.env, DEBIAN_FRONTEND: 'noninteractive' };
  await run(['apt-get', 'update'], { env });
  await run(['apt-get', 'install', '--yes', '--no-install-recommends', ...missing], { env });
}

export const installClusterPrograms = () =>
  installPrograms([
    'consul',
    'coredns',
    'etcd',
    'helm',
    'kube-apiserver',
    'kube-controller-manager',
    'kube-proxy',
    'kube-scheduler',
    'kubectl',
    'kubelet',
  ]);
