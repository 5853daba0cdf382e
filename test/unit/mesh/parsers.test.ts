import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { parseQuantity } from '../../../src/mesh/values/quantity.ts';
import { parseTags, parseWords } from '../../../src/mesh/values/syntax.ts';
import { parseUpstreams } from '../../../src/mesh/values/upstreams.ts';
import { formatDuration, parseDuration } from '../../../src/runtime/duration.ts';
import { InvalidValue } from '../../../src/runtime/errors.ts';

const RUNS = { seed: Number(process.env.SEED ?? 20260101), numRuns: Number(process.env.RUNS ?? 3000) };
const upstreams = (text: string) => parseUpstreams(text, new Map([['sql', 5432]])).map(({ catalog }) => catalog);

describe('upstreams', () => {
  it.each([
    ['db:1', {}],
    [' db : 1 ,\n', {}],
    ['db:sql', { LocalBindPort: 5432 }],
    ['db:010', { LocalBindPort: 8 }],
    ['db.v2:1', { DestinationName: 'db.v2' }],
    ['db:1:dc2', { Datacenter: 'dc2' }],
    ['db.svc:1', {}],
    ['db.svc.dc2.dc:1', { Datacenter: 'dc2' }],
    ['db.svc.east.peer:1', { DestinationPeer: 'east' }],
    ['db.svc:1:admin', { DestinationPort: 'admin' }],
    ['db:1:dc=dc2;port=admin', { Datacenter: 'dc2', DestinationPort: 'admin' }],
    ['db:1:?mesh-gateway-mode=local&dc=', { MeshGateway: { Mode: 'local' } }],
    ['db:1:dc2?datacenter=dc3&dc=dc4', { Datacenter: 'dc3' }],
    ['db.svc.dc2.dc:1:?dc=dc2&localBindAddress=::1', { Datacenter: 'dc2', LocalBindAddress: '::1' }],
    ['prepared_query:db:1', { DestinationType: 'prepared_query' }],
  ])('reads %j', (text, fields) => {
    expect(upstreams(text)).toEqual([
      { DestinationType: 'service', DestinationName: 'db', LocalBindPort: 1, ...fields },
    ]);
  });

  it.each([
    ['db', 'has no port'],
    ['prepared_query:db', 'write prepared_query:name:port'],
    [':1', 'is not a Consul name'],
    ['db:0', 'is not a port'],
    ['db:65536', 'is not a port'],
    ['db:1 cache:2', '"1 cache" is not a port'],
    ['db.svc.prod.ns:1', 'set global.enableConsulNamespaces'],
    ['db.svc.x:1', 'unknown labels'],
    ['db:1:colour=red', '"colour" is not an option'],
    ['db:1:mesh_gateway_mode=far', 'not one of none, local, remote'],
    ['db.svc.dc2.dc:1:dc=dc3', 'contradicts'],
    ['db:1,cache:1', 'port 1 is given twice'],
    ['db:1,db.svc:2', '"db" is listed twice'],
  ])('refuses %j', (text, message) => {
    expect(() => upstreams(text)).toThrow(message);
  });
});

describe('durations', () => {
  it('are read as Go reads them', () => {
    expect(['0', '1h2m3s', '1.5s', '.1s', '+1ms', '1µs', '1.1h'].map(parseDuration)).toEqual([
      0, 3_723_000, 1500, 100, 1, 1, 3_960_000,
    ]);
  });

  it.each(['', '10', '-1s', '1d', '1 s', 's', '1s2', '9999999h'])('exclude %j', (text) => {
    expect(() => parseDuration(text)).toThrow(InvalidValue);
  });

  it('are read back as written', () => {
    fc.assert(
      fc.property(fc.nat(), (ms) => parseDuration(formatDuration(ms)) === ms),
      RUNS,
    );
  });
});

describe('quantities', () => {
  it('are read as Kubernetes reads them', () => {
    expect(['100m', '0.1', '1Ki', '1.5Gi', '1e3', '1E', '2k', '0'].map((text) => parseQuantity(text).amount)).toEqual([
      0.1,
      0.1,
      1024,
      1.5 * 2 ** 30,
      1000,
      1e18,
      2000,
      0,
    ]);
  });

  it.each(['', '-1', '1K', '1mi', '1 Mi', '128MB', 'Mi', '1e'])('exclude %j', (text) => {
    expect(() => parseQuantity(text)).toThrow(InvalidValue);
  });
});

describe('words and tags', () => {
  it('split as a shell would', () => {
    expect(parseWords(` a  "b c"d 'e\\f' \\"g "" $HOME`)).toEqual(['a', 'b cd', 'e\\f', '"g', '', '$HOME']);
    expect(() => parseWords('"a')).toThrow('unclosed "');
  });

  it('come back from their quoted form', () => {
    const quoted = (word: string) => `'${word.replaceAll("'", `'\\''`)}'`;
    fc.assert(
      fc.property(fc.array(fc.string()), (words) => {
        expect(parseWords(words.map(quoted).join(' '))).toEqual(words);
      }),
      RUNS,
    );
    const tag = fc.string({ minLength: 1 }).filter((text) => text === text.trim() && !text.endsWith('\\'));
    fc.assert(
      fc.property(fc.array(tag), (tags) => {
        expect(parseTags(tags.map((text) => text.replaceAll(',', '\\,')).join(', '))).toEqual(tags);
      }),
      RUNS,
    );
  });
});

it.each([
  ['upstreams', upstreams, 'db prepared_query .svc .dc .peer .ns : , ? = & ; % dc port 1 0x sql'],
  ['durations', parseDuration, '0 1 99999 . + - ns ms s m h e'],
  ['quantities', parseQuantity, '0 1 99999 . + - e E m M Mi i'],
  ['tags', parseTags, 'a , \\ $POD_NAME'],
  ['words', parseWords, 'a " \' \\ $ \0'],
])('reads any text as %s, or says in one line why not', (_, parse, pieces) => {
  const text = fc.oneof(
    fc.string({ unit: 'binary' }),
    fc.string({ unit: fc.constantFrom(...pieces.split(' '), ' ', '\n') }),
  );
  fc.assert(
    fc.property(text, (input) => {
      let value: unknown;
      try {
        value = parse(input);
      } catch (error) {
        return error instanceof InvalidValue && !error.message.includes('\n');
      }
      // NaN, Infinity and undefined would not survive.
      return !/[:[]null|^null/.test(JSON.stringify(value) ?? 'null') || input.includes('null');
    }),
    RUNS,
  );
});
