import { readFile } from 'node:fs/promises';
import { eventually } from '../../support/eventually.ts';
import { installPrograms, programPath } from '../../support/programs.ts';
import { NODE_IP, REGISTRY } from '../harness/addresses.ts';
import { cluster, test } from '../harness/fixtures.ts';
import { yamlBlocksOf } from '../harness/guides.ts';
import { loadImage } from '../harness/program-image.ts';
import { PATIENCE } from '../harness/test-namespace.ts';

const IMAGE = `${REGISTRY}/traefik:1`;

test("the guide's Traefik carries a call from outside to a meshed pod, once an intention allows it", async ({
  namespace,
  expect,
}) => {
  await installPrograms(['traefik']);
  // ldd takes this build of Traefik for static, though it needs the loader. Any other program brings that along.
  const contents = {
    programs: { traefik: programPath('traefik'), true: '/bin/true' },
    config: { Entrypoint: ['traefik'], User: '1000' },
  };
  await loadImage(cluster, IMAGE, contents);
  const server = namespace.unique('server');
  const blocks = [await readFile('manifests/examples/traefik.yaml', 'utf8'), ...yamlBlocksOf('tasks/ingress.md')];
  const [controller, routes] = blocks.map((block) =>
    block
      .replace(/image: .*/, `image: ${IMAGE}\n          resources: {requests: {cpu: 10m}}`)
      .replace('namespace: default', `namespace: ${namespace.name}`)
      .replaceAll('name: server', `name: ${server}`),
  );
  const [ingress, intentions] = routes.split('---\n');
  const apply = (text: string) =>
    cluster.kubectl(['apply', `--namespace=${namespace.name}`, '--warnings-as-errors', '--filename=-'], text);
  await apply(`${controller}---\n${ingress}`);
  await Promise.all([namespace.startPod(server), namespace.untilRolledOut('traefik')]);

  const { spec } = await cluster.ok('GET', `/api/v1/namespaces/${namespace.name}/services/traefik`);
  const call = () => cluster.get(`http://${NODE_IP}:${spec.ports[0].nodePort}/`);
  await eventually(async () => expect((await call()).status).toBe(502), PATIENCE);
  await apply(intentions);
  await eventually(async () => expect(await call()).toMatchObject({ status: 200, body: server }), PATIENCE);
});
