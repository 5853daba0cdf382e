import { describe, expect, it } from 'vitest';
import { MeshPodReader, readMeshPod } from '../../../src/mesh/pods/mesh-pod.ts';
import { injectPod } from '../../support/injection.ts';
import { realisticPod } from '../../support/realistic-pod.ts';

const model = injectPod(realisticPod());
const RECORD = 'consul-injector/record';

function replica(change: (pod) => unknown) {
  const pod = structuredClone(model);
  change(pod);
  return pod;
}

describe('a reader of many pods', () => {
  it('holds what replicas have in common once, whatever a network plugin has added', () => {
    const reader = new MeshPodReader();
    const [first, second] = ['a', 'b'].map((uid) => {
      const pod = replica(({ metadata }) => Object.assign(metadata, { uid }));
      pod.metadata.annotations['cni.projectcalico.org/containerID'] = uid;
      return (reader.read(pod) as any).pod;
    });
    expect([first.uid, second.uid]).toEqual(['a', 'b']);
    for (const part of ['record', 'labels', 'options', 'meta', 'ports', 'workload'])
      expect(second[part]).toBe(first[part]);
  });

  it.each<[string, (pod) => unknown]>([
    ['tags', ({ metadata }) => (metadata.annotations['consul.hashicorp.com/service-tags'] = 'edited')],
    ['meta', ({ metadata }) => (metadata.annotations['consul.hashicorp.com/service-meta-team'] = 'edited')],
    ['label', ({ metadata }) => (metadata.labels.track = 'canary')],
    ['named port', ({ spec }) => spec.containers[0].ports.push({ name: 'extra', containerPort: 7 })],
    [
      'record',
      ({ metadata: { annotations } }) => (annotations[RECORD] = annotations[RECORD].replace('"v":1', '"v":9')),
    ],
  ])('sees that one replica has another %s', (_, change) => {
    const reader = new MeshPodReader();
    const usual = reader.read(model);
    const odd = reader.read(replica(change));
    expect(odd).not.toEqual(usual);
    expect(odd).toEqual(readMeshPod(replica(change)));
    expect(reader.read(model)).toEqual(readMeshPod(model));
  });
});

describe('the meta version', () => {
  const META = 'consul.hashicorp.com/service-meta-';
  const metaOf = (labels: object, annotations = {}) => {
    const pod = replica(({ metadata }) => {
      metadata.labels = labels;
      metadata.annotations = { [RECORD]: metadata.annotations[RECORD], ...annotations };
    });
    return (readMeshPod(pod) as any).pod.meta;
  };

  it.each<[string, object, object, string | undefined]>([
    ['the label version', { version: 'v2', 'app.kubernetes.io/version': '1.4.0' }, {}, 'v2'],
    ['else the recommended label', { version: '', 'app.kubernetes.io/version': '1.4.0' }, {}, '1.4.0'],
    ['the annotation before any label', { version: 'v2' }, { [`${META}version`]: 'blue' }, 'blue'],
    ['absent with neither', { app: 'web' }, {}, undefined],
  ])('is %s', (_, labels, annotations, version) => {
    expect(metaOf(labels, annotations).version).toBe(version);
  });

  it('is left out where annotations take all the keys that Consul allows', () => {
    const annotations = Object.fromEntries(Array.from({ length: 64 }, (_, key) => [`${META}key${key}`, 'x']));
    expect(metaOf({ version: 'v2' }, annotations)).toEqual(metaOf({}, annotations));
  });
});
