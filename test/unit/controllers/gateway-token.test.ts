import { expect, it } from 'vitest';
import { NewestLogins } from '../../../src/controllers/cleanup/lost-tokens.ts';
import { gatewayRoleName } from '../../../src/mesh/gateways/gateway.ts';

it("a gateway's token is not taken for lost where it also has its account's name", () => {
  const logins = new NewestLogins();
  const CreateTime = '2027-01-01T00:00:00Z';
  const Roles = [{ Name: gatewayRoleName('edge', '1a2b3c4d-0000-4000-8000-000000000000') }];
  logins.add('uid', { CreateTime, Roles, ServiceIdentities: [{ ServiceName: 'consul-edge' }] } as any);
  expect([logins.timeOf('uid', 'edge'), logins.timeOf('uid', 'other')]).toEqual([Date.parse(CreateTime), undefined]);
});
