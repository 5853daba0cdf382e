import { expect, test } from 'vitest';
import { routesTo } from '../../../src/acl/server-tokens.ts';
import { addressOf } from '../../../src/consul/servers.ts';

test.each([
  ['http://127.0.0.1:8500', '127.0.0.1', '192.0.2.7', ['127.0.0.1']],
  ['http://localhost:8500', '::1', '2001:db8::7', ['::1']],
  ['http://127.0.0.1:8500', '127.0.0.1', '127.0.0.2', ['127.0.0.2', '127.0.0.1']],
  ['https://127.0.0.1:8501', '127.0.0.1', '192.0.2.7', ['192.0.2.7', '127.0.0.1']],
  ['http://consul.test:8500', '192.0.2.1', '192.0.2.7', ['192.0.2.7', '192.0.2.1']],
])('given %s at %s, the token for the server at %s goes to %j', (url, ip, raftIp, expected) => {
  expect(routesTo(raftIp, [{ ...addressOf(url), ip }]).map((route) => route.ip)).toEqual(expected);
});
