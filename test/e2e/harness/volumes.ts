import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Cluster } from './cluster.ts';

export const STORAGE_CLASS = 'standard';
const VOLUMES = 16;

/**
 * Gives the cluster a default StorageClass, with empty volumes for its claims. Like a cloud's disks, they outlive pods
 * and nodes, follow a pod to any node, and belong to root until a pod's `fsGroup` says otherwise. None is used twice.
 */
export async function provideVolumes(cluster: Cluster) {
  await cluster.apply({
    apiVersion: 'storage.k8s.io/v1',
    kind: 'StorageClass',
    metadata: { name: STORAGE_CLASS, annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } },
    provisioner: 'kubernetes.io/no-provisioner',
  });
  const anyNode = { matchExpressions: [{ key: 'kubernetes.io/hostname', operator: 'Exists' }] };
  for (let index = 0; index < VOLUMES; index++) {
    const name = `volume-${index}`;
    const path = join(cluster.folder, 'volumes', name);
    await mkdir(path, { recursive: true });
    await cluster.apply({
      apiVersion: 'v1',
      kind: 'PersistentVolume',
      metadata: { name },
      spec: {
        storageClassName: STORAGE_CLASS,
        capacity: { storage: '1Ti' },
        accessModes: ['ReadWriteOnce', 'ReadWriteMany'],
        // The kubelet applies `fsGroup` to a local volume, and not to a hostPath.
        local: { path },
        nodeAffinity: { required: { nodeSelectorTerms: [anyNode] } },
      },
    });
  }
}
