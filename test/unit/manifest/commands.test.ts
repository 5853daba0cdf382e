import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { runCli } from '../../support/cli.ts';
import { podWith, serviceNamed } from '../../support/injection.ts';
import { dataOf, OPT_IN, outputOf, POD, runOn, SERVICE } from '../../support/manifests.ts';

const stream = (...objects) => objects.map((object) => JSON.stringify(object)).join('\n');
const explained = async (input, ...args) => JSON.parse(await outputOf(input, 'explain', '--output=json', ...args));
const PLAIN_POD = POD.replace(/ {2}annotations:\n.*\n/, '');

describe.concurrent('the built command', () => {
  let cwd;
  beforeAll(async () => {
    cwd = await mkdtemp(join(tmpdir(), 'manifests-'));
    await writeFile(join(cwd, 'service.yaml'), SERVICE.trimEnd());
    await writeFile(join(cwd, 'pod.yaml'), Buffer.from(`\uFEFF${POD}`, 'utf16le'));
    await writeFile(join(cwd, 'bad.yaml'), POD.replace('"true"', 'true'));
  });
  afterAll(() => rm(cwd, { recursive: true }));

  test('joins files and standard input, and uninject undoes its work', async () => {
    const injected = await runCli(['inject', 'pod.yaml', 'service.yaml', '-'], { cwd, input: '{"kind": "Secret"}' });
    expect(injected).toMatchObject({ status: 0, stderr: '' });
    const record = JSON.parse(dataOf(injected.stdout)[0].metadata.annotations['consul-injector/record']);
    expect(record.services[0].name).toBe('storefront');
    expect((await runCli(['uninject'], { input: injected.stdout })).stdout).toBe(
      `${POD}---\n${SERVICE}---\nkind: Secret\n`,
    );
  });

  test('names every bad file, exits 1 and writes no manifests', async () => {
    const { status, stdout, stderr } = await runCli(['inject', 'pod.yaml', 'gone.yaml', '.', 'bad.yaml'], { cwd });
    expect({ status, stdout }).toEqual({ status: 1, stdout: '' });
    expect(stderr.trim().split('\n')).toEqual([
      'gone.yaml: error: there is no such file',
      '.: error: this is a directory; name the files in it',
      `bad.yaml:8: error: Pod/web-1: metadata.annotations["${OPT_IN}"] is the boolean true where Kubernetes wants a string; put it in quotes`,
    ]);
  });
});

describe('inject', () => {
  const { metadata, spec } = podWith();
  const template = { metadata, spec };

  test.each([
    ['v1', 'PodTemplate', { template }],
    ['v1', 'ReplicationController', { spec: { template } }],
    ...['Deployment', 'ReplicaSet', 'StatefulSet', 'DaemonSet'].map((kind) => [
      'apps/v1',
      kind,
      { spec: { template } },
    ]),
    ['batch/v1', 'Job', { spec: { template } }],
    ['batch/v1', 'CronJob', { spec: { jobTemplate: { spec: { template } } } }],
    ['v1', 'PodList', { items: [template] }],
    ['apps/v1', 'DeploymentList', { items: [{ spec: { template } }] }],
    ['v1', 'List', { items: [{ kind: 'List', items: [podWith()] }] }],
  ])('reaches the pod of a %s %s', async (apiVersion, kind, body: any) => {
    const input = JSON.stringify({ apiVersion, kind, ...body }, null, 2);
    const injected = await outputOf(input, 'inject');
    expect(injected).toContain('"name": "consul-dataplane"');
    expect(await outputOf(injected, 'uninject')).toBe(input);
  });

  test.each([
    [
      'a custom resource whose template is not a pod',
      { apiVersion: 'example.com/v1', kind: 'Deployment', spec: { template: { spec: { size: 1 } } } },
      'has no Pod or workload',
    ],
    [
      'a retired version',
      { apiVersion: 'extensions/v1beta1', kind: 'Deployment', spec: { template } },
      'needs apiVersion apps/v1',
    ],
    ['a workload with no template', { apiVersion: 'apps/v1', kind: 'Deployment', spec: {} }, 'has no pod template'],
    ['an object with no kind', template, '"web-1" has no kind'],
  ])('passes %s, and says so', async (_, object, remark) => {
    const input = JSON.stringify(object);
    expect(await runOn(input, 'inject')).toEqual({ status: 0, stdout: input, stderr: expect.stringContaining(remark) });
  });

  test('keeps concatenated JSON values apart', async () => {
    const lines = (await outputOf(stream(serviceNamed('a'), podWith()), 'inject')).split('\n');
    expect(lines.map((line) => JSON.parse(line).spec.initContainers?.length)).toEqual([undefined, 3]);
  });

  test('gives the reason for each skip, and says how to opt in when nothing was injected', async () => {
    const input = `${PLAIN_POD}---\n${POD}  hostNetwork: true\n`;
    const { status, stdout, stderr } = await runOn(input, 'inject');
    expect({ status, stdout }).toEqual({ status: 0, stdout: input });
    expect(stderr.trim().split('\n')).toEqual([
      expect.stringContaining('<stdin>:1: note: Pod/web-1: not injected: it has no'),
      expect.stringContaining('<stdin>:12: warning: Pod/web-1: not injected: it uses hostNetwork'),
      expect.stringContaining(`nothing was injected. To opt in, annotate the pod template with ${OPT_IN}: "true"`),
    ]);
  });

  test('points at a misspelt annotation, and at an opt-in on the workload itself', async () => {
    const misspelt = POD.replace('spec:', '    consul.hashicorp.com/connect-servce: a\nspec:');
    const misplaced = `apiVersion: batch/v1\nkind: Job\nmetadata:\n  annotations: {${OPT_IN}: "true"}\nspec: {template: {}}\n`;
    const { stderr } = await runOn(`${misspelt}---\n${misplaced}`, 'inject');
    expect(stderr).toContain('<stdin>:9: warning: Pod/web-1: consul.hashicorp.com/connect-servce');
    expect(stderr).toMatch(/<stdin>:18: warning: Job: .* move it to the annotations of the pod template/);
  });

  test('does without malformed Services and Namespaces', async () => {
    const broken = [{ ports: 80 }, { ports: [null] }, { selector: ['app'] }].map((fault) => serviceNamed('a', fault));
    const input = stream(...broken, { kind: 'Service', spec: 1 }, { kind: 'Namespace', metadata: [] }, podWith());
    const { status, stdout, stderr } = await runOn(input, 'explain', '--output=json');
    expect(status).toBe(0);
    expect(JSON.parse(stdout)).toMatchObject([{ injected: true, namedBy: 'fallback' }]);
    expect(new Set(stderr.match(/(?<=:)\d(?=: warning)/g))).toEqual(new Set('12345'));
  });

  test('--namespace places the documents that name none', async () => {
    const namespace = 'kind: Namespace\nmetadata: {name: shop, labels: {consul-injector/inject: "true"}}\n';
    const elsewhere = SERVICE.replace('storefront', 'aisle\n  namespace: other');
    const input = [PLAIN_POD, elsewhere, SERVICE, namespace].join('---\n');
    expect(await outputOf(input, 'inject')).toBe(input);
    expect(await outputOf(input, 'inject', '--namespace=shop')).toContain('"services":[{"name":"storefront"');
    expect(await explained(input, '--namespace=shop')).toMatchObject([{ namespace: 'shop', optedInBy: 'namespace' }]);
  });
});

describe('uninject', () => {
  test('refuses a damaged record, with its line', async () => {
    const input = POD.replace('spec:', `    consul-injector/record: '{"v":1}'\nspec:`);
    const stderr = expect.stringMatching(/^<stdin>:9: error: Pod\/web-1: consul-injector\/record: is damaged/);
    expect(await runOn(input, 'uninject')).toEqual({ status: 1, stdout: '', stderr });
  });

  test("leaves another injector's pod alone, and says so", async () => {
    const input = POD.replace('spec:', `    ${OPT_IN}-status: injected\nspec:`);
    expect(await runOn(input, 'uninject')).toEqual({
      status: 0,
      stdout: input,
      stderr: expect.stringContaining('consul-k8s'),
    });
  });
});

describe('explain', () => {
  test('tells of an injected pod in plain words', async () => {
    const pod = podWith({ 'connect-service-upstreams': 'db:5432:east, prepared_query:near:6000' });
    expect(await outputOf(stream(pod, serviceNamed('storefront')), 'explain')).toBe(
      [
        'Pod/web-1 in namespace default (<stdin>:1): injected',
        `  Opted in by:  its ${OPT_IN} annotation`,
        '  Service:      storefront, port 8080',
        '  Named after:  the Kubernetes Service that selects it',
        '  Inbound:      takes traffic from the mesh; selected by Service storefront',
        '  Proxy:        dataplane, transparent',
        '  Upstreams:    db in datacenter east at 127.0.0.1:5432',
        '                prepared query near at 127.0.0.1:6000\n',
      ].join('\n'),
    );
  });

  test.each([
    [{ 'connect-service': 'api' }, [], { namedBy: 'annotation', outboundOnly: false, services: [{ name: 'api' }] }],
    [{}, ['--acls'], { namedBy: 'account', outboundOnly: true, acls: true }],
    [{}, [], { namedBy: 'fallback', outboundOnly: true, services: [{ name: 'web', port: 8080 }] }],
    [{ 'connect-inject': 'false' }, [], { injected: false, code: 'opted-out' }],
  ])('gives the naming rule or the reason as JSON: %j %j', async (annotations, args, expected) => {
    expect(await explained(stream(podWith(annotations)), ...args)).toMatchObject([expected]);
  });

  test('lists the problems of a pod that would be refused, and exits 1', async () => {
    const { status, stdout } = await runOn(stream(podWith({ 'connect-service-upstreams': 'db' })), 'explain');
    expect(status).toBe(1);
    expect(stdout).toMatch(/admission would refuse it\n {2}Problems: .*"db" has no port.* \(<stdin>:1\)/);
  });

  test('takes files or live pods, not both', async () => {
    expect(await runOn('', 'explain', 'pod/web', 'pods/web.yaml')).toMatchObject({ status: 2 });
  });
});
