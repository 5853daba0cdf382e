import { describe, expect, test } from 'vitest';
import { answeredError, entryNeeds, isUnknownEntryKind } from '../../../src/consul/errors.ts';

const toCatalog = (status: number, text: string) =>
  answeredError('server', { method: 'PUT', path: '/v1/catalog/register', status, text });
const toEntry = (status: number, text: string) =>
  answeredError('server', { method: 'PUT', path: '/v1/config', status, text });

test.each([
  [500, "Unknown service 'web-1'", 'not-found'],
  [500, "Unknown service ID 'web-1'", 'not-found'],
  [500, 'rpc error making call: failed inserting check on node "a": Missing service registration', 'not-found'],
  [403, 'rpc error making call: ACL not found', 'token-not-found'],
  [403, 'token does not exist: ACL not found', 'token-not-found'],
  [403, 'token has expired: ACL not found', 'token-not-found'],
  [401, 'Supplied token does not exist', 'token-not-found'],
  [404, 'Requested token does not exist: ACL not found', 'not-found'],
  [409, '{"Errors":[{"What":"Permission denied: token with AccessorID lacks permission"}]}', 'permission-denied'],
  [409, '{"Errors":[{"What":"failed to delete node \\"Permission denied\\", index is stale"}]}', 'conflict'],
  [401, 'ACL support disabled', 'acls-disabled'],
  [403, 'Permission denied: rpc error making call: ACL bootstrap no longer allowed', 'already-bootstrapped'],
  [500, 'The ACL system is currently in legacy mode.', 'acls-not-ready'],
  [500, 'Failed to apply token write request: leadership lost while committing log', 'no-leader'],
  [503, 'rate limit exceeded for operation that can only be performed by the leader', 'rate-limited'],
  [400, 'Request decode failed: json: unknown field "Mode"', 'invalid'],
  [500, 'an error that no release has had yet', 'server-error'],
  [502, 'Bad Gateway', 'server-error'],
])('an answer of %i "%s" is %s', (status, text, kind) => {
  expect(toCatalog(status, text).kind).toBe(kind);
});

test.each([
  [401, '', 'permission-denied'],
  [403, '<html><title>403 Forbidden</title></html>', 'permission-denied'],
  [429, '', 'rate-limited'],
  [429, '<html><title>429 Too Many Requests</title></html>', 'rate-limited'],
  [408, '', 'server-error'],
])('a load balancer that answers %i "%s" is taken at its status: %s', (status, text, kind) => {
  expect([toCatalog(status, text).kind, toEntry(status, text).kind]).toEqual([kind, kind]);
});

const TROUBLE: [status: number, text: string][] = [
  [500, 'No cluster leader'],
  [500, 'Raft leader not found in server lookup mapping'],
  [500, 'node is not the leader'],
  [500, 'raft apply failed: leadership lost while committing log'],
  [500, 'leadership transfer in progress'],
  [500, 'Not ready to serve consistent reads'],
  [500, 'shutdown waiting for leader'],
  [500, 'raft is already shutdown'],
  [500, 'timed out enqueuing operation'],
  [500, 'snapshot restored while committing log'],
  [500, 'write /consul/data/raft/raft.db: no space left on device'],
  [500, 'rpc error getting client: failed to get conn: dial tcp 127.0.0.2:8300: connect: connection refused'],
  [500, 'rpc error setting read deadline: stream closed'],
  [500, 'read tcp 127.0.0.1:40000->127.0.0.2:8300: read: connection reset by peer'],
  [500, 'EOF'],
  [500, 'unexpected EOF'],
  [500, 'i/o deadline reached'],
  [500, 'session shutdown'],
  [500, 'keepalive timeout'],
  [500, 'connection write timeout'],
  [500, 'connection is shut down'],
  [500, 'context canceled'],
  [500, 'No known Consul servers'],
  [500, 'No path to datacenter'],
  [500, 'Remote DC has no server currently reachable'],
  [500, 'Error communicating with the ACL Datacenter: No path to datacenter'],
  [500, 'Intentions are read only while being upgraded to config entries'],
  [500, '<html><title>500 Internal Server Error</title></html>'],
  [500, ''],
  [429, 'RPC rate limit exceeded'],
  [429, 'rate limit exceeded, try again later or against a different server'],
  [429, 'Your IP is issuing too many concurrent connections, please rate limit your calls'],
  [503, 'rate limit exceeded for operation that can only be performed by the leader, try again later'],
  [503, 'no healthy upstream'],
];

test.each(TROUBLE)('%i "%s" is no verdict on a config entry, from the leader or through a follower', (status, text) => {
  expect(toEntry(status, text).transient).toBe(true);
  if (text) expect(toEntry(status, `rpc error making call: ${text}`).transient).toBe(true);
});

describe("a user's text in a refusal", () => {
  const ECHOES: [status: number, text: string][] = [
    ...TROUBLE.map(([status, text]): [number, string] => [/rate limit exceeded/.test(text) ? status : 500, text]),
    [403, 'Permission denied'],
    [403, 'ACL not found'],
    [500, "Unknown service 'web'"],
    [500, 'ACL support disabled'],
    [500, 'invalid config entry kind'],
    [500, 'detected circular reference'],
    [500, 'service "a" does not have a subset named "b"'],
  ];

  test.each(ECHOES)('leaves it a refusal, even as %i "%s"', (status, text) => {
    for (const refusal of [`Subset ${JSON.stringify(text)} is invalid`, `invalid protocol: ${text}`]) {
      const error = toEntry(status, `rpc error making call: ${refusal}`);
      expect([error.kind, entryNeeds(error), isUnknownEntryKind(error)]).toEqual(['invalid', undefined, false]);
    }
    const badMeta = `failed inserting service: Invalid Service Meta for node a: Couldn't load metadata pair ('${text}')`;
    expect(toCatalog(status, badMeta).kind).toBe('invalid');
  });

  test('does not hide what the entry needs', () => {
    const error = toEntry(500, 'service "a \\"EOF\\"" does not have a subset named "No cluster leader"');
    expect([error.kind, entryNeeds(error)]).toEqual(['invalid', 'a ServiceResolver that defines the subset']);
  });
});
