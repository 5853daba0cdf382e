import { expect, test } from 'vitest';
import { OPT_IN, POD, runOn } from '../../support/manifests.ts';

const pod = (name: string) => POD.replace('web-1', name);
const titlesIn = (stderr: string) => [...stderr.matchAll(/^<stdin>:\d+: \w+: (\S+)/gm)].map(([, title]) => title);

test.each(['inject', 'uninject', 'explain'])('%s names each document that it cannot read', async (command) => {
  const labelled = 'kind: Service\nmetadata:\n  labels:\n    name: label\n  name: "shop"\nspec: [\n';
  const documents = [pod('good'), `${pod('tabbed')}\tports: []\n`, `${pod('aliased')}    env: *missing\n`, labelled];
  const { status, stderr } = await runOn(documents.join('---\n').replaceAll('\n', '\r\n'), command);
  expect([status, titlesIn(stderr)]).toEqual([1, ['Pod/tabbed:', 'Pod/aliased:', 'Service/shop:']]);
});

test('inject names the object of each warning, note and refusal', async () => {
  const documents = [
    'metadata:\n  name: kindless\n',
    'apiVersion: extensions/v1beta1\nkind: Deployment\nmetadata:\n  name: retired\n',
    'apiVersion: v1\nkind: Service\nmetadata:\n  name: odd\nspec: []\n',
    pod('declines').replace('"true"', '"false"'),
    `${pod('on-host')}  hostNetwork: true\n`,
    pod('refused').replace(OPT_IN, `consul.hashicorp.com/connect-service-upstreams: db\n    ${OPT_IN}`),
  ];
  expect(titlesIn((await runOn(documents.join('---\n'), 'inject')).stderr)).toEqual([
    '"kindless"',
    'Deployment/retired',
    'Service/odd:',
    'Pod/declines:',
    'Pod/on-host:',
    'Pod/refused:',
  ]);
});

test.each([
  ['v1', 'pod', 'Pod'],
  ['v1', 'service', 'Service'],
  ['apps/v1', 'Statefulset', 'StatefulSet'],
])('a kind in the wrong case is not passed over in silence: %s %s', async (apiVersion, kind, meant) => {
  const { stderr } = await runOn(
    `${POD}---\napiVersion: ${apiVersion}\nkind: ${kind}\nmetadata: {name: a}\n`,
    'inject',
  );
  expect(stderr).toContain(`warning: ${kind}/a needs its kind written as ${meant}`);
});
