import { expect, it } from 'vitest';
import { ConsulClient } from '../../../src/consul/client.ts';
import { SettingsCache } from '../../../src/controllers/routes/settings-cache.ts';
import { systemClock } from '../../../src/runtime/clock.ts';
import { startConsul } from '../../support/consul.ts';

it("names' settings are first read with the injector's token, however late that comes", async (test) => {
  const server = await startConsul({ acls: true });
  test.onTestFinished(() => server.stop());
  await server.ok('PUT', '/v1/config', { Kind: 'service-defaults', Name: 'web', Protocol: 'http' });
  let token: string | undefined;
  const consul = new ConsulClient({ addresses: [server.url], token: () => token, clock: systemClock });
  test.onTestFinished(() => consul.close());
  // The token comes only once the cache waits for it.
  const clock = { ...systemClock, sleep: async () => void (token = server.token) };
  const settings = new SettingsCache({ consul, clock, authMethod: 'pods' });
  await settings.list(test.signal);
  expect(settings.settingsOf('web').isHttp).toBe(true);
});
