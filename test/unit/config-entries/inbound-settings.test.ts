import { expect, test } from 'vitest';
import { inboundSettings } from '../../../src/mesh/config-entries/inbound-settings.ts';

const SPELLINGS = {
  "a resource's": {
    mutualTLSMode: 'permissive',
    transparentProxy: { dialedDirectly: true },
    expose: { paths: [{ listenerPort: 21500 }] },
  },
  "a stored entry's": {
    MutualTLSMode: 'permissive',
    TransparentProxy: { DialedDirectly: true },
    Expose: { Paths: [{ ListenerPort: 21500 }] },
  },
  "an HCL file's": {
    mutual_tls_mode: 'permissive',
    transparent_proxy: { dialed_directly: true },
    expose: { paths: [{ listener_port: 21500 }] },
  },
};

test.each(Object.entries(SPELLINGS))('settings in %s spelling count, from either entry', (_whose, entry) => {
  const expected = { isPermissive: true, dialedDirectly: true, exposedPorts: [21500] };
  expect(inboundSettings(entry, undefined)).toEqual(expected);
  expect(inboundSettings({ mutualTLSMode: '', expose: {} }, entry)).toEqual(expected);
});

test("a name's own mode and paths replace those for all proxies, and the stats port stays", () => {
  const own = { mutualTLSMode: 'strict', expose: { paths: [{ listenerPort: 21501 }] } };
  const forAll = { ...SPELLINGS["a resource's"], config: { envoy_stats_bind_addr: '0.0.0.0:9102' } };
  expect(inboundSettings(own, forAll)).toEqual({
    isPermissive: false,
    dialedDirectly: true,
    exposedPorts: [21501, 9102],
  });
});
