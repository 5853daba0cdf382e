import { expect } from 'vitest';
import { resource } from '../../support/config-entries.ts';
import { eventually } from '../../support/eventually.ts';
import { cluster, fileNamespace, test } from '../harness/fixtures.ts';
import { PATIENCE } from '../harness/test-namespace.ts';
import { APP_PORT } from '../harness/workloads.ts';

/** Answers with the path that it got, after the header that shows which route the call took. */
const ECHO = `process.on('SIGTERM', () => process.exit(0));
http.createServer(({ headers, url }, response) => response.end(headers['x-route'] + ' ' + url)).listen(${APP_PORT})`;
/** Prints the answer for each path, or the status of a failure. */
const CALL = `(async ([origin, ...paths]) => {
  const answers = {};
  for (const path of paths) {
    const response = await fetch(origin + path);
    answers[path] = response.ok ? await response.text() : response.status;
  }
  console.log(JSON.stringify(answers));
})(process.argv.slice(1))`;

const namespace = await fileNamespace({ 'consul.hashicorp.com/transparent-proxy': 'true' });
const [caller, shop] = ['caller', 'shop'].map(namespace.unique);

const route = (name: string, http: object, destination: object = {}) => ({
  match: { http },
  destination: { requestTimeout: '20s', requestHeaders: { set: { 'x-route': name } }, ...destination },
});

test('a route keeps the whole path, so an intention still denies what is under its prefix', async () => {
  const [client] = await Promise.all([
    namespace.startPod(caller),
    namespace.startPod(shop, { container: { command: ['node', '-e', ECHO] } }),
  ]);
  const permissions = [
    { action: 'deny', http: { pathPrefix: '/api/admin' } },
    { action: 'deny', http: { pathPrefix: '/any/admin' } },
    { action: 'allow', http: { pathPrefix: '/' } },
  ];
  const routes = [
    route('prefix', { pathPrefix: '/api' }),
    route('any-case', { pathPrefix: '/any', caseInsensitive: true }),
    route('exact', { pathExact: '/exact' }),
    route('regex', { pathRegex: '/regex/.*' }),
    route('rewritten', { pathPrefix: '/old/' }, { prefixRewrite: '/' }),
    route('rest', { pathPrefix: '/' }),
  ];
  const items = [
    resource('ServiceDefaults', shop, { protocol: 'http' }),
    resource('ServiceIntentions', shop, { destination: { name: shop }, sources: [{ name: caller, permissions }] }),
    // Every route ends in this splitter but the first, which names a subset.
    resource('ServiceResolver', shop, { subsets: { one: {}, other: {} } }),
    resource('ServiceSplitter', shop, {
      splits: ['one', 'other'].map((serviceSubset) => ({ weight: 50, serviceSubset })),
    }),
    resource('ServiceRouter', shop, {
      routes: [route('subset', { pathPrefix: '/subset/' }, { serviceSubset: 'one' }), ...routes],
    }),
  ];
  const list = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
  await cluster.kubectl(['apply', `--namespace=${namespace.name}`, '--filename=-'], list);

  const expected = {
    '/api/admin': 403,
    '/any/admin': 403,
    '/api': 'prefix /api',
    '/api/cart?id=1': 'prefix /api/cart?id=1',
    '/apiary': 'prefix /apiary',
    '/ANY/Cart?id=1': 'any-case /ANY/Cart?id=1',
    '/subset/a': 'subset /subset/a',
    '/exact?id=1': 'exact /exact?id=1',
    '/regex/a': 'regex /regex/a',
    '/old/a': 'rewritten /a',
    '/other/a': 'rest /other/a',
  };
  await eventually(async () => {
    const answers = await namespace.exec(client, 'node', '-e', CALL, `http://${shop}`, ...Object.keys(expected));
    expect(JSON.parse(answers)).toEqual(expected);
  }, PATIENCE);
});
