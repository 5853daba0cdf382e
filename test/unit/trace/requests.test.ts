import { describe, expect, it } from 'vitest';
import { type DiscoveryChain, followChain } from '../../../src/diagnose/trace/mesh/chain.ts';
import { parseDialed, parseHeader } from '../../../src/diagnose/trace/destination/dialed.ts';
import { matchesRequest, Undecidable } from '../../../src/diagnose/trace/mesh/http-match.ts';
import { allowing } from '../../../src/diagnose/trace/mesh/intention-remedy.ts';

const requestFor = (url: string, ...headers: string[]) => parseDialed(url, 'GET', headers.map(parseHeader)).request;

describe('what is dialled', () => {
  it.for([
    ['orders', { host: 'orders', port: undefined }],
    ['Orders.shop.:80', { host: 'orders.shop', port: 80 }],
    ['[::1]:1234', { host: '::1', port: 1234 }],
    ['http://orders/a?b', { port: 80, request: { path: '/a' } }],
    ['https://example.test', { port: 443, isTls: true }],
    ['wss://orders:443/feed', { port: 443, isTls: true }],
    ['orders/cart', { host: 'orders', request: { path: '/cart' } }],
    ['postgres://user:secret@db-0.db:5432/shop', { host: 'db-0.db', port: 5432 }],
  ] as const)('may be %s', ([text, expected]) => {
    expect(parseDialed(text, 'GET', [])).toMatchObject(expected);
  });

  it.for(['', 'orders:http', 'orders:0', 'orders:70000', 'a,b=c', '.orders', 'orders..shop'])(
    'may not be "%s"',
    (text) => {
      expect(() => parseDialed(text, 'GET', [])).toThrow('is not an address');
    },
  );

  it('is not quoted in an error if it may hold a password', () => {
    expect(() => parseDialed('db://user:secret@db:port', 'GET', [])).toThrow(/^it is not an address/);
  });
});

describe('a condition', () => {
  const request = requestFor('http://web/api/v1?debug=1', 'X-Canary: Yes');

  it.for([
    [{ PathExact: '/api' }, false],
    [{ PathPrefix: '/API' }, false],
    [{ PathPrefix: '/API', CaseInsensitive: true }, true],
    [{ PathRegex: '/api' }, false],
    [{ PathRegex: '/other|/api/v\\d' }, true],
    [{ Methods: ['POST'] }, false],
    [{ QueryParam: [{ Name: 'debug', Exact: '1' }] }, true],
    [{ QueryParam: [{ Name: 'other', Present: true }] }, false],
    [{ Header: [{ Name: 'x-canary', Exact: 'yes' }] }, false],
    [{ Header: [{ Name: 'x-canary', Exact: 'yes', IgnoreCase: true }] }, true],
    [{ Header: [{ Name: 'x-other', Present: true, Invert: true }] }, true],
    [{ Header: [{ Name: 'x-other', Exact: 'a', Invert: true }] }, false],
  ] as any[])('%j is %s', ([match, expected]) => {
    expect(matchesRequest(match, request)).toBe(expected);
  });

  it.for([{ PathRegex: '(?i)/api.*' }, { Header: [{ Name: 'User-Agent', Prefix: 'curl' }] }])(
    '%j is not judged',
    (match) => {
      expect(() => matchesRequest(match, request)).toThrow(Undecidable);
    },
  );
});

it('follows a router, its rewrite, a splitter and a failover', () => {
  const chain: DiscoveryChain = {
    ServiceName: 'web',
    Datacenter: 'dc1',
    Protocol: 'http',
    StartNode: 'router',
    Nodes: {
      router: {
        Routes: [
          {
            Definition: { Match: { HTTP: { PathPrefix: '/old/' } }, Destination: { PrefixRewrite: '/' } },
            NextNode: 'splitter',
          },
          { NextNode: 'a' },
        ],
      },
      splitter: { Splits: [{ Weight: 90, NextNode: 'a' }, { Weight: 10, NextNode: 'b' }, { NextNode: 'b' }] },
      a: { Resolver: { Target: 'a' } },
      b: { Resolver: { Target: 'b', Failover: { Targets: ['a'] } } },
    },
    Targets: { a: { Service: 'a' }, b: { Service: 'b' } },
  };
  expect(followChain(chain, requestFor('http://web/old/cart'))).toMatchObject([
    { percent: 90, targets: [{ Service: 'a' }], request: { path: '/cart' } },
    { percent: 10, targets: [{ Service: 'b' }, { Service: 'a' }] },
  ]);
  expect(followChain(chain, requestFor('http://web/cart'))).toMatchObject([{ percent: 100 }]);
});

describe('the remedy for a denial', () => {
  it("leaves other sources alone, also a peer's of the same name", () => {
    const others = [
      { name: 'shop', peer: 'east', action: 'deny' },
      { name: '*', action: 'deny' },
    ];
    expect(allowing(others, { name: 'shop' }, 'prod')).toEqual([...others, { name: 'shop', action: 'allow' }]);
  });

  it("tells the namespaces' callers of one name apart", () => {
    const own = { name: 'web', action: 'deny' };
    const allowed = { name: 'web', namespace: 'staging', action: 'allow' };
    expect(allowing([own], { name: 'web', namespace: 'staging' }, 'prod')).toEqual([own, allowed]);
    const both = [{ ...allowed, action: 'deny' }, own];
    expect(allowing(both, { name: 'web', namespace: 'prod' }, 'prod')).toEqual([both[0], { ...own, action: 'allow' }]);
    expect(allowing([], { name: 'web', namespace: 'prod' }, 'prod')).toEqual([{ name: 'web', action: 'allow' }]);
  });

  it('allows only the traced request, and keeps what the wildcard allowed the caller', () => {
    const everyone = { name: '*', permissions: [{ action: 'allow', http: { pathPrefix: '/public' } }] };
    const added = { action: 'allow', http: { pathExact: '/admin', methods: ['GET'] } };
    const permissions = [{ Action: 'allow', HTTP: { PathPrefix: '/public' }, JWT: null }];
    expect(
      allowing([everyone], { name: 'shop' }, 'prod', { request: requestFor('http://web/admin'), permissions }),
    ).toEqual([everyone, { name: 'shop', permissions: [added, ...everyone.permissions] }]);
  });
});
