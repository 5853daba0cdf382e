import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { installCrds, kindOf, resource } from '../../support/config-entries.ts';
import { consulVersion } from '../../support/consul.ts';
import { type Mesh, startMesh } from './fixture.ts';

const { atLeast } = await consulVersion();
const FINALIZED = { finalizers: ['finalizers.consul.hashicorp.com'] };
const SOURCES = [
  { name: '*', action: 'allow' },
  { name: 'web', peer: 'other', action: 'allow' },
];

const intentions = (name: string, destination: string, metadata?: object) =>
  resource('ServiceIntentions', name, { destination: { name: destination }, sources: SOURCES }, metadata);
const gateway = (name: string, gatewayName: string, metadata?: object) =>
  resource('TerminatingGateway', name, { deployment: { gatewayName }, services: [{ name: 'billing' }] }, metadata);
const entryNameOf = ({ spec }) => spec.destination?.name ?? spec.deployment.gatewayName;

describe.skipIf(!atLeast(1, 14))('a name that Consul takes in no URL', () => {
  const missed = [intentions('newline', 'a\n'), intentions('nul', 'b\0'), gateway('tab', 'c\t')];
  const kept = [intentions('kept-newline', 'd\n', FINALIZED), intentions('kept-nul', 'e\0', FINALIZED)];
  const deleted = [
    intentions('deleted-newline', 'f\n', FINALIZED),
    intentions('deleted-nul', 'g\0', FINALIZED),
    // This name fits in a URL, but is refused too, so only the entry's mark shows that its resource wrote it.
    intentions('deleted-colon', 'g:1', FINALIZED),
  ];
  const deletedGateway = gateway('deleted-gateway', 'h\n', FINALIZED);
  const forged = intentions('forged', 'i\n', FINALIZED);
  let m: Mesh;

  const listed = async (object) =>
    (await m.consul.ok('GET', `/v1/config/${kindOf(object).consulKind}`)).find(
      ({ Name }) => Name === entryNameOf(object),
    );
  /** Writes the entry as the first release did. That could not read it back, so the status has no record of it. */
  const writeEntryOf = (object, namespace = 'default') =>
    m.consul.ok('PUT', '/v1/config', {
      Kind: kindOf(object).consulKind,
      Name: entryNameOf(object),
      Sources: object.spec.sources,
      Services: object.spec.services,
      Meta: {
        'external-source': 'kubernetes',
        'k8s-cluster-id': m.cp.clusterId,
        'k8s-namespace': namespace,
        'k8s-resource-name': object.metadata.name,
      },
    });

  beforeAll(async () => {
    m = await startMesh();
    await m.installation.stopReplicas();
    await installCrds(m.cp, ['ServiceIntentions', 'TerminatingGateway']);
    await m.apply(...missed, ...kept, ...deleted, deletedGateway, forged);
    for (const object of [...kept, ...deleted, deletedGateway]) await writeEntryOf(object);
    await writeEntryOf(forged, 'another-team');
    for (const object of [...deleted, deletedGateway, forged]) await m.remove(object);
    await m.start();
  });
  afterAll(() => m?.stop());

  it.for(missed)('is never written if the webhook was down: $metadata.name', async (object) => {
    await m.reports(object, { reason: 'InvalidSpec' });
    expect((await m.read(object)).metadata.finalizers).toBeUndefined();
    expect(await listed(object)).toBeUndefined();
    expect(m.writes().filter(({ body }) => body.includes(JSON.stringify(entryNameOf(object))))).toEqual([]);
  });

  it.for(kept)('loses the entry that an earlier release wrote, and can be mended: $metadata.name', async (object) => {
    await m.reports(object, { reason: 'InvalidSpec' });
    expect(await listed(object)).toBeUndefined();
    const mended = intentions(object.metadata.name, object.metadata.name, FINALIZED);
    await m.apply(mended);
    await m.synced(mended);
  });

  it.for(deleted)('lets a deletion finish, with the entry gone: $metadata.name', async (object) => {
    await m.gone(object);
    expect(await listed(object)).toBeUndefined();
  });

  it("empties a gateway's entry, which Consul cannot delete, and doctor says how to remove it", async () => {
    await m.gone(deletedGateway);
    expect((await listed(deletedGateway)).Services ?? []).toEqual([]);
    expect(await m.doctor()).toMatch(/entry "h\\n", whose name.*disable_http_unprintable_char_filter/s);
  });

  it("spares the entry of another namespace's resource", async () => {
    await m.gone(forged);
    expect((await listed(forged)).Sources).toHaveLength(SOURCES.length);
  });
});
