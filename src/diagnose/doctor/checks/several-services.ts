import { meshServices } from '../../../mesh/routing/cluster-facts.ts';
import { SERVICE_IGNORE_LABEL } from '../../../mesh/keys.ts';
import { MeshPodReader } from '../../../mesh/pods/mesh-pod.ts';
import { type Check, info, warning } from '../check.ts';
import { nameOf } from '../../live-pods.ts';
import { NameSpelling } from '../../name-spelling.ts';

export const severalServices: Check = {
  id: 'several-services',
  title: 'no pod is selected by several Services',
  async *run(installation) {
    const services = await installation.reads.serviceIndex();
    const reader = new MeshPodReader();
    const spelling = new NameSpelling(installation.settings.consulNamespaces);
    for (const found of await installation.reads.injectedPods()) {
      const read = reader.read(found);
      if (read.kind !== 'ours') continue;
      const { namespace, labels, account, options, record } = read.pod;
      const selecting = meshServices(services.selecting(namespace, labels), account, options.kubernetesService);
      if (selecting.length <= record.services.length) continue;
      const serviceNames = selecting.map(({ name }) => name).join(', ');
      const meshNames = record.services.map(({ name }) => spelling.of(name)).join(', ');
      // If the pod's name in Consul came from one of the Services, a restart may pick another.
      const isSettled = record.namedBy === 'annotation' || record.namedBy === 'account';
      yield (isSettled ? info : warning)(
        `${nameOf(found)} is selected by the Services ${serviceNames}, and is in the mesh as ${meshNames}`,
        `Label the Services that are not meant for the mesh ${SERVICE_IGNORE_LABEL}=true.`,
      );
    }
  },
};
