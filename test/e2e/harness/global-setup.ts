import type { TestProject } from 'vitest/node';
import { prepareMeshCluster } from './mesh-cluster.ts';

declare module 'vitest' {
  interface ProvidedContext {
    clusterFolder: string;
  }
}

/** Each end-to-end project calls this. The first prepares the cluster for all. */
export default async function setup({ vitest }: TestProject) {
  if (vitest.getProvidedContext().clusterFolder) return undefined;
  const { folder, stop } = await prepareMeshCluster();
  vitest.provide('clusterFolder', folder);
  return stop;
}
