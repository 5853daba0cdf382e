import fc from 'fast-check';
import { Document, isScalar, visit } from 'yaml';
import { resource } from '../../support/config-entries.ts';
import { serviceNamed } from '../../support/injection.ts';
import { realisticPod } from '../../support/realistic-pod.ts';

/** Another seed gives apps of other shapes, which nothing was tuned to. */
export const SEED = Number(process.env.SEED ?? Date.now() % 1_000_000);
/** The apps of the small input. The large one has ten times as many. */
export const SMALL = Number(process.env.APPS ?? 50);
const APPS_PER_NAMESPACE = 25;
const WORDS = ['cart', 'ledger', 'search', 'mailer', 'pricing', 'stock', 'profile'];

export type App = ReturnType<typeof appsOf>[number];

const shapes = fc.record({
  replicas: fc.integer({ min: 1, max: 7 }),
  variables: fc.integer({ min: 0, max: 30 }),
  containers: fc.constantFrom(1, 1, 1, 2),
  callees: fc.uniqueArray(fc.nat(APPS_PER_NAMESPACE - 1), { maxLength: 4 }),
  excludesPort: fc.constantFrom(false, false, false, true),
});

const nameOf = (n: number) => `${WORDS[n % WORDS.length]}-${n}`;

/** Each app has a Deployment, a Service, an account, intentions and defaults. The first apps are the same at any count. */
export function appsOf(count: number) {
  return fc
    .sample(fc.noBias(shapes), { seed: SEED, numRuns: count })
    .map(({ replicas, callees, excludesPort, ...size }, n) => {
      const first = n - (n % APPS_PER_NAMESPACE);
      const [name, namespace] = [nameOf(n), `team-${first / APPS_PER_NAMESPACE}`];
      const neighbours = callees
        .map((offset) => first + offset)
        .filter((other) => other < n)
        .map(nameOf);
      const { spec } = realisticPod(size);
      const annotations = {
        'consul.hashicorp.com/connect-inject': 'true',
        ...(neighbours.length > 0 && {
          'consul.hashicorp.com/connect-service-upstreams': neighbours
            .map((other, at) => `${other}:${9001 + at}`)
            .join(),
        }),
        ...(excludesPort && { 'consul.hashicorp.com/transparent-proxy-exclude-inbound-ports': '9100' }),
      };
      const selector = { app: name };
      const template = {
        metadata: { labels: { ...selector, version: `v${1 + (n % 3)}` }, annotations },
        spec: { ...spec, serviceAccountName: name, serviceAccount: undefined },
      };
      const metadata = { name, namespace };
      const sources = [nameOf(first), ...neighbours].filter((other, at, all) => all.indexOf(other) === at);
      return {
        ...metadata,
        callees: neighbours,
        account: { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
        service: { ...serviceNamed(name, { selector }), apiVersion: 'v1', kind: 'Service', metadata },
        deployment: {
          apiVersion: 'apps/v1',
          kind: 'Deployment',
          metadata,
          spec: { replicas, selector: { matchLabels: selector }, template },
        },
        resources: [
          resource('ServiceDefaults', name, { protocol: n % 2 ? 'http' : 'tcp' }, metadata),
          resource(
            'ServiceIntentions',
            name,
            { destination: { name }, sources: sources.map((source) => ({ name: source, action: 'allow' })) },
            metadata,
          ),
        ],
      };
    });
}

/** As people write them: with comments, and in two styles of indentation. */
export function manifestsOf(apps: App[]) {
  const written = apps.flatMap(({ account, service, deployment, resources }, n) =>
    [account, service, deployment, ...resources].map((object) => {
      const document = new Document(object, { aliasDuplicateObjects: false });
      document.commentBefore = ` ${object.kind} of ${object.metadata.name}`;
      visit(document, {
        Pair(_, { key, value }) {
          if (isScalar(key) && key.value === 'image' && isScalar(value)) value.comment = ' set by the pipeline';
        },
      });
      return document.toString({ indentSeq: n % 2 === 0 });
    }),
  );
  return written.join('---\n');
}
