import { installPrograms } from './programs.ts';

export default async function setup() {
  await installPrograms(['kube-apiserver', 'kube-controller-manager', 'kubectl', 'etcd', 'consul', 'helm']);
}
