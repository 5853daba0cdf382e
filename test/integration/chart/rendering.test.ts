import { execFile } from 'node:child_process';
import { cp, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, test, vi } from 'vitest';
import { INSTALL_MANIFEST, renderInstallManifest } from '../../../scripts/install-manifest.ts';
import { COMMANDS } from '../../../src/cli/commands/index.ts';
import { flagName } from '../../../src/cli/flags/flag.ts';
import { runProgram } from '../../../src/cli/program.ts';
import { SERVE_FLAGS } from '../../../src/cli/commands/serve.ts';
import { VERSION } from '../../../src/runtime/version.ts';
import { CHART, commandLineOf, helm, parseObjects, renderChart } from '../../support/chart.ts';
import { programPath } from '../../support/programs.ts';
import { VARIANTS, WITH_NODE_AGENT, WITH_OPERATORS } from './variants.ts';

const variants = Object.entries({
  ...VARIANTS,
  'with operators': WITH_OPERATORS,
  'with the node agent': WITH_NODE_AGENT,
});
const rendered = Object.fromEntries(
  await Promise.all(variants.map(async ([name, values]) => [name, await renderChart(values)])),
);
const containerOf = (workload) => workload.spec.template.spec.containers[0];
const serveOf = (variant: string) => containerOf(rendered[variant].find('Deployment'));

/** The values that the real command line reads from a container's arguments and variables. Nothing is run. */
async function flagsOf(container) {
  const { args, env } = commandLineOf(container);
  const run = vi.fn(async (_flags: any) => 0 as const);
  const stderr = { write: vi.fn() };
  const commands = COMMANDS.map((command) => ({ ...command, run }));
  await runProgram(commands, args, { env, stderr } as any);
  expect(stderr.write.mock.calls).toEqual([]);
  return run.mock.calls[0][0];
}

describe.concurrent('for GitOps', () => {
  test('install.yaml is what the chart renders', async () => {
    expect(await readFile(INSTALL_MANIFEST, 'utf8'), 'run `npm run generate`').toBe(
      renderInstallManifest(programPath('helm')),
    );
  });

  test.each(['everything set', 'development with TLS and a volume'])(
    '%s renders the same bytes twice',
    async (name) => {
      expect((await renderChart(VARIANTS[name])).text).toBe(rendered[name].text);
    },
  );

  test('no template has a hook, a look-up, a random value or the time', async () => {
    for (const file of await readdir(join(CHART, 'templates'))) {
      const text = await readFile(join(CHART, 'templates', file), 'utf8');
      expect(text, file).not.toMatch(
        /helm\.sh\/hook|\.Release\.(Revision|Is)|[{(|]-? *(lookup|rand|gen[A-Z]|uuid|now)/,
      );
    }
  });

  test("the ACL Job's name changes with its spec, and with nothing else", async () => {
    const nameWith = async (values: object) =>
      (await renderChart({ ...VARIANTS.development, ...values })).find('Job').metadata.name;
    const { name } = rendered.development.find('Job').metadata;
    expect(await nameWith({ image: { tag: 'next' } })).not.toBe(name);
    expect(await nameWith({ connectInject: { replicas: 3 } })).toBe(name);
  });
});

describe.concurrent('values', () => {
  test('the chart passes a strict lint, and has the version of the package', async () => {
    await helm(['lint', '--strict', CHART]);
    const [chart] = parseObjects(await readFile(join(CHART, 'Chart.yaml'), 'utf8'));
    expect(chart).toMatchObject({ version: VERSION, appVersion: VERSION });
  });

  test("the first release's values, as --reuse-values keeps them, render what today's defaults do", async (context) => {
    const copy = await mkdtemp(join(tmpdir(), 'chart-'));
    context.onTestFinished(() => rm(copy, { recursive: true }));
    await cp(CHART, copy, { recursive: true });
    await cp(new URL('../../support/released-values.yaml', import.meta.url), join(copy, 'values.yaml'));
    // The first release asked for less memory, and reusing its values keeps that.
    const resources = { requests: { memory: '256Mi' } };
    const lifecycleContainer = { resources: { requests: { memory: '16Mi' } } };
    const connectInject = { ports: { webhook: 10250 }, resources, lifecycleContainer };
    const values = { ...VARIANTS.development, connectInject };
    const render = (chart: string) => helm(['template', 'consul-injector', chart, '--values=-'], values);
    expect(await render(copy)).toBe(await render(CHART));
  });

  test.each([
    [{ connectInject: { replica: 3 } }, /replica/],
    [{ connectInject: { drainDelay: '3 seconds' } }, /drainDelay/],
    [{ connectInject: { sidecarProxy: { resources: { limits: { memory: '64MB' } } } } }, /memory/],
    [{ consul: { addresses: ['consul:8500'] } }, /addresses/],
    [{ connectInject: { k8sAllowNamespaces: [] } }, /k8sAllowNamespaces is empty/],
    [{ handover: { namespaceSelector: { mesh: 'ours' } } }, /handover.namespaceSelector is not a label selector/],
    [{ acls: { enabled: true } }, /acls.init.expectServers is not set/],
    [{ certificates: { mode: 'secret' } }, /set certificates.secretName/],
    [{ syncCatalog: { enabled: true, aclSyncToken: { secretName: 'token' } } }, /The injector has one token/],
    [{ syncCatalog: { enabled: true, k8sAllowNamespaces: ['a'], k8sSourceNamespace: 'b' } }, /allows nothing/],
    [{ dns: { clusterServers: ['10.96.0.10'] } }, /dns.clusterServers cannot be honoured.*remove it/],
    [{ meshGateway: { enabled: true, wanAddress: { source: 'Static' } } }, /set meshGateway.wanAddress.static/],
    [
      { meshGateway: { enabled: true }, ingressGateways: { enabled: true, gateways: [{ name: 'mesh-gateway' }] } },
      /Two gateways are named/,
    ],
    [
      { ingressGateways: { enabled: true, defaults: { service: { type: 'NodePort' } } } },
      /first port needs a nodePort/,
    ],
    [{ connectInject: { sharedNames: 'sometimes' } }, /sharedNames/],
    [{ connectInject: { ports: { webhook: 9444 } } }, /give each its own port/],
    [{ connectInject: { hostNetwork: true, ports: { webhook: 10250 } } }, /10250 is the kubelet's/],
    [{ connectInject: { hostNetwork: true }, networkPolicy: { apiServerCidrs: ['192.0.2.0/28'] } }, /cannot protect/],
  ])('%j is refused by name', async (values, message) => {
    await expect(renderChart(values)).rejects.toThrow(message);
  });

  test('catalog sync needs no allowed namespace if it syncs only to Kubernetes', async () => {
    const chart = await renderChart({ syncCatalog: { enabled: true, toConsul: false, k8sAllowNamespaces: [] } });
    expect(await flagsOf(containerOf(chart.find('Deployment')))).toMatchObject({ syncToConsul: false });
  });

  test.each(variants)('the command line takes every argument and variable of: %s', async (name) => {
    const workloads = rendered[name].objects.filter(({ kind }) => kind === 'Deployment' || kind === 'Job');
    expect(workloads).not.toEqual([]);
    // A gateway's container runs the pods' program, which has no flags.
    const containers = workloads.map(containerOf).filter(({ command }) => command?.[0] !== 'consul-injector-pod');
    for (const container of containers) await flagsOf(container);
  });

  test('every flag of serve has a value, but for those that a pod knows by itself', () => {
    const all = JSON.stringify(
      ['everything set', 'own certificate and token', 'with the node agent', 'servers', 'gateways'].map(serveOf),
    );
    const variable = (key: string) => `"CONSUL_INJECTOR${flagName(key).slice(1).replaceAll('-', '_').toUpperCase()}"`;
    const unset = Object.keys(SERVE_FLAGS).filter(
      (key) => !new RegExp(`"${flagName(key)}["=]`).test(all) && !all.includes(variable(key)),
    );
    expect(unset.sort()).toEqual(['context', 'kubeconfig', 'namespace']);
  });

  test("the chart's defaults are the command's own", async () => {
    const [chart, bare] = [await flagsOf(serveOf('default')), await flagsOf({ args: ['serve'] })];
    const differing = Object.keys(bare).filter((key) => JSON.stringify(chart[key]) !== JSON.stringify(bare[key]));
    expect(differing.sort()).toEqual(['listen', 'opsListen', 'proxyImage', 'tlsSecret']);
    const builtin = await flagsOf(serveOf('development'));
    expect(SERVE_FLAGS.proxyImage.shownDefault).toBe(`${chart.proxyImage}, or ${builtin.proxyImage} for builtin`);
  });

  test('text, numbers, lists and null reach the command as they were written', async () => {
    const digest = VARIANTS['everything set'].image.digest;
    expect(await flagsOf(serveOf('everything set'))).toMatchObject({
      image: `registry.example.com:5000/consul-injector:v1@${digest}`,
      proxyImage: expect.stringMatching(`^registry.example.com/hashicorp/consul-dataplane:.+@${digest}$`),
      consulAddress: ['https://127.0.0.1:1', 'https://127.0.0.2:1'],
      defaultEnvoyExtraArgs: { passedOn: ['--service-zone', '$(HOME): "a" # $$b'] },
      defaultEnvoyProxyConcurrency: 0,
      defaultSidecarProxyCpuRequest: undefined,
      defaultSidecarProxyCpuLimit: { text: '1.5' },
      defaultSidecarProxyMemoryLimit: { text: '268435456' },
      defaultInitBefore: ['vault', 'migrate'],
      nodeMeta: [['team', 'a=b, c']],
      logLevel: 'warn',
      syncAllowNamespaces: ['shop'],
      syncDenyNamespaces: [],
      syncTag: 'east, $(k8s)',
    });
  });

  test('catalog sync alone has no webhook, no certificate and no right to change a pod', () => {
    const { objects, find, text } = rendered['catalog sync alone'];
    expect(objects.filter(({ kind }) => kind.includes('Webhook'))).toEqual([]);
    expect(text).not.toMatch(/consul-injector-tls|pods\/status/);
    expect(find('Deployment').spec.template.spec.volumes).toMatchObject([{ secret: { secretName: 'sync-token' } }]);
  });

  test("the Argo CD example's values fit the chart", async () => {
    const [application] = parseObjects(await readFile('manifests/examples/argocd-application.yaml', 'utf8'));
    const { find } = await renderChart(application.spec.source.helm.valuesObject);
    expect(await flagsOf(containerOf(find('Job')))).toMatchObject({ expectServers: 3 });
    expect([find('Lease'), rendered.default.find('Lease').kind]).toEqual([undefined, 'Lease']);
  });

  test('who may share a name is passed on, unless it is the default', async () => {
    expect(await flagsOf(serveOf('everything set'))).toMatchObject({ sharedNames: 'never' });
    expect(serveOf('default').args.join(' ')).not.toContain('--shared-names');
  });
});

describe.concurrent('images', () => {
  const imagesIn = (text: string) =>
    [...new Set([...text.matchAll(/(?:image: |image=|^ARG BASE=)"?([\w.:/@-]+)/gm)].map(([, image]) => image))].sort();
  const DEVELOPMENT = { devConsul: { enabled: true }, acls: { enabled: true }, nodeAgent: { enabled: true } };

  test('by default come from docker.io, and ours from no registry but the node', async () => {
    expect(imagesIn((await renderChart(DEVELOPMENT)).text)).toEqual([
      expect.stringMatching('^docker.io/hashicorp/consul-dataplane:'),
      expect.stringMatching('^docker.io/hashicorp/consul:'),
      `localhost/consul-injector:${VERSION}`,
    ]);
  });

  test('of the examples and the Dockerfile name their registry', async () => {
    const examples = (await readdir('manifests/examples')).map((name) => join('manifests/examples', name));
    const texts = await Promise.all([...examples, 'Dockerfile'].map((file) => readFile(file, 'utf8')));
    const registries = imagesIn(texts.join('')).map((image) => image.split('/')[0]);
    expect(new Set(registries)).toEqual(new Set(['docker.io']));
  });

  test.each([
    [{ registry: 'mirror.test:5000', tag: '1' }, ['consul-injector', 'hashicorp/consul-dataplane', 'hashicorp/consul']],
    [{ repository: 'mirror.test:5000/whole', tag: '1' }, ['whole']],
  ])('come from a mirror with %j', async (image, names) => {
    const { text } = await renderChart({
      ...DEVELOPMENT,
      image,
      proxy: { image },
      devConsul: { enabled: true, image },
    });
    expect(imagesIn(text)).toEqual(names.map((name) => `mirror.test:5000/${name}:1`));
  });
});

describe.concurrent('the node agent', () => {
  test('is off by default, and gets its values', async () => {
    expect(rendered.default.text).not.toContain('node-agent');
    const agent = rendered['with the node agent'].find('DaemonSet');
    expect(agent.spec.template.spec).toMatchObject({ nodeSelector: { pool: 'apps' }, tolerations: [] });
    expect(await flagsOf({ args: containerOf(agent).args })).toMatchObject({
      logLevel: 'debug',
      hostProc: '/host/proc',
    });
    expect(await flagsOf(serveOf('with the node agent'))).toMatchObject({ nodeAgent: true });
  });

  test("is turned on by consul-k8s's switch too", async () => {
    const values = [{ nodeAgent: { enabled: true } }, { connectInject: { cni: { enabled: true } } }];
    const [ours, theirs] = await Promise.all(values.map((each) => renderChart(each)));
    expect(theirs.find('DaemonSet').spec.template.spec.tolerations).toEqual([{ operator: 'Exists' }]);
    expect(theirs.text).toBe(ours.text);
  });
});

describe.concurrent("consul-k8s's values", () => {
  test('its whole default section renders, and what has a meaning here takes effect', async () => {
    expect(rendered["consul-k8s's defaults"].find('Deployment').spec.replicas).toBe(1);
    expect(await flagsOf(serveOf("consul-k8s's defaults"))).toMatchObject({
      logLevel: 'info',
      defaultSidecarProxyMemoryRequest: undefined,
      defaultInitMemoryRequest: { text: '25Mi' },
    });
  });

  test('trace, an empty namespace and "-" mean what they mean there', async () => {
    const { find } = await renderChart({
      connectInject: {
        enabled: '-',
        logLevel: 'trace',
        k8sDenyNamespaces: [''],
        transparentProxy: { defaultEnabled: false },
      },
      dns: { enableRedirection: '-' },
    });
    const flags = await flagsOf(containerOf(find('Deployment')));
    expect(flags).toMatchObject({ logLevel: 'trace', denyNamespace: [], defaultConsulDns: false });
    expect(find('MutatingWebhookConfiguration')).toEqual(rendered.default.find('MutatingWebhookConfiguration'));
  });

  test('enabled: "-" follows global.enabled', async () => {
    const { objects } = await renderChart({
      ...VARIANTS['no mesh'],
      connectInject: { enabled: '-' },
      global: { enabled: false },
    });
    expect(objects).toEqual(rendered['no mesh'].objects);
  });

  test.each([
    [{ apiGateway: { managedGatewayClass: { servicetype: 'LoadBalancer' } } }, /servicetype/],
    [{ sidecarProxy: { lifecycle: { defaultEnable: true } } }, /defaultEnable\b/],
  ])('%j is refused by name', async (connectInject, message) => {
    await expect(renderChart({ connectInject })).rejects.toThrow(message);
  });
});

describe.concurrent('the values that docs/tasks/platforms.md gives', async () => {
  const sections = (await readFile('docs/tasks/platforms.md', 'utf8')).split(/^## /m).slice(1);
  const platforms = Object.fromEntries(
    await Promise.all(
      sections.map(async (section) => {
        const [values] = parseObjects(/^```yaml\n([^]*?)^```/m.exec(section)[1]);
        return [section.slice(0, section.indexOf('\n')), await renderChart(values)];
      }),
    ),
  );
  const deploymentOn = (platform: string) => platforms[platform].find('Deployment');

  test.each(['GKE', 'EKS', 'AKS', 'OpenShift', 'Cilium'])(
    'for %s have serve listen where the Service sends',
    async (name) => {
      const container = containerOf(deploymentOn(name));
      const { listen, opsListen } = await flagsOf(container);
      const targets = platforms[name].find('Service', 'consul-injector').spec.ports.map(({ targetPort }) => targetPort);
      const ports = targets.map((target) => container.ports.find((port) => port.name === target).containerPort);
      expect(ports).toEqual([listen.port, opsListen.port]);
    },
  );

  test('for GKE use the port that its firewall leaves open', () => {
    expect(containerOf(deploymentOn('GKE')).args).toContain('--listen=:10250');
  });

  test("for EKS use the host's network with the cluster's DNS, and roll out with no spare node", () => {
    expect(deploymentOn('EKS').spec).toMatchObject({
      strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } },
      template: { spec: { hostNetwork: true, dnsPolicy: 'ClusterFirstWithHostNet' } },
    });
  });

  test('for AKS end every selector with what AKS would add', () => {
    const webhooks = platforms.AKS.objects.flatMap((object) => object.webhooks ?? []);
    expect(webhooks).not.toEqual([]);
    for (const { name, namespaceSelector } of webhooks) {
      expect(namespaceSelector.matchExpressions.slice(-2), name).toEqual([
        { key: 'control-plane', operator: 'NotIn', values: ['true'] },
        { key: 'kubernetes.azure.com/managedby', operator: 'NotIn', values: ['aks'] },
      ]);
    }
  });

  test('for OpenShift fix no user or group', () => {
    expect(platforms.OpenShift.find('StatefulSet')).toBeDefined();
    expect(platforms.OpenShift.text).not.toMatch(/runAsUser|runAsGroup|fsGroup/);
  });
});

describe.concurrent('objects', () => {
  test("the ACL Job reads the auth method's CA from the Secret that is named, beside Consul's", async () => {
    const acls = { enabled: true, init: { expectServers: 1, authMethodCaCert: { secretName: 'api-ca' } } };
    const consul = { addresses: ['https://127.0.0.1:1'], caCert: { secretName: 'consul-ca' } };
    const job = (await renderChart({ acls, consul })).find('Job');
    const { args, volumeMounts } = containerOf(job);
    expect(args).toContain(`--auth-method-ca-file=${volumeMounts[0].mountPath}/value`);
    expect(job.spec.template.spec.volumes).toMatchObject([
      { name: volumeMounts[0].name, secret: { secretName: 'api-ca', items: [{ key: 'ca.crt', path: 'value' }] } },
      { secret: { secretName: 'consul-ca' } },
    ]);
  });

  test('under cert-manager the injector mounts the Certificate that the caBundle comes from, and cannot write it', () => {
    const { find } = rendered['with operators'];
    const configuration = find('MutatingWebhookConfiguration');
    const [, name] = configuration.metadata.annotations['cert-manager.io/inject-ca-from'].split('/');
    const { secretName, dnsNames, issuerRef } = find('Certificate', name).spec;
    const { service } = configuration.webhooks[0].clientConfig;
    expect(dnsNames).toEqual([`${service.name}.${service.namespace}.svc`]);
    expect(find('Issuer', issuerRef.name).spec.ca).toBeDefined();
    expect(find('Deployment').spec.template.spec.volumes).toEqual([{ name: 'certificate', secret: { secretName } }]);
    const rules = find('ClusterRole', 'consul-injector').rules.filter(({ resources }) =>
      resources[0].startsWith('mutating'),
    );
    expect(rules.flatMap(({ verbs }) => verbs)).toEqual(['list']);
  });

  test.for(['development', 'development with TLS and a volume'])(
    "Consul accepts the server's configuration in: %s",
    async (name, { onTestFinished }) => {
      const dir = await mkdtemp(join(tmpdir(), 'dev-consul-'));
      onTestFinished(() => rm(dir, { recursive: true }));
      await writeFile(join(dir, 'server.json'), rendered[name].find('ConfigMap').data['server.json']);
      await writeFile(join(dir, 'x.json'), JSON.stringify({ bind_addr: '127.0.0.1', data_dir: dir }));
      const { stdout } = await promisify(execFile)(programPath('consul'), ['validate', dir]);
      expect(stdout).toContain('Configuration is valid');
    },
  );

  test('each alert has a runbook entry', async () => {
    const runbook = await readFile('docs/reference/monitoring.md', 'utf8');
    const chart = await renderChart({
      ...WITH_OPERATORS,
      syncCatalog: { enabled: true },
      server: { enabled: true, snapshots: { enabled: true } },
    });
    const alerts = chart.find('PrometheusRule').spec.groups[0].rules.map(({ alert }) => alert);
    expect(runbook.match(/(?<=^## )ConsulInjector\w+$/gm)).toEqual(alerts);
  });
});
