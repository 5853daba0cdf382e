import { expect, it } from 'vitest';
import { stringify } from 'yaml';
import { injectPod, podWith, serviceNamed } from '../../support/injection.ts';
import { realisticPod } from '../../support/realistic-pod.ts';

const { managedFields: _, ...metadata } = realisticPod().metadata;
const deploymentPod = { ...realisticPod({ variables: 1 }), metadata };
const image = '--image=consul-injector:test';

// Update with `npm test -- --update`, and read the difference.
it.each([
  ['dataplane', deploymentPod, ['--acls', '--consul-address=https://consul.example:8501']],
  ['dataplane-explicit', podWith({ 'transparent-proxy': 'false', 'connect-service-upstreams': 'db:5432' }), []],
  [
    'builtin',
    podWith({ 'connect-service-upstreams': 'db:5432,prepared_query:near:7000' }),
    ['--proxy=builtin', '--acls'],
  ],
  [
    'two-services',
    podWith({ 'connect-service': 'web,web-admin', 'connect-service-port': 'http,9090', 'transparent-proxy': 'false' }),
    ['--acls', '--image-pull-secret=registry', '--image-pull-policy=Always'],
  ],
])('injects the whole %s pod as recorded', async (name, pod, args) => {
  const injected = injectPod(pod, { args: [image, ...args], services: [serviceNamed('web')] });
  await expect(stringify(injected, { lineWidth: 0 })).toMatchFileSnapshot(`golden/${name}.yaml`);
});
