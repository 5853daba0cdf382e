import { expect, it } from 'vitest';
import { consulAddress } from '../../../src/diagnose/doctor/checks/consul-address.ts';

it.for([
  ['dataplane', ['https://a:8501', 'https://b:8501'], []],
  ['builtin', ['https://a:8501', 'https://a:443'], []],
  ['builtin', ['https://a:8501', 'https://b:8501'], ['info']],
] as const)('with the %s proxy and %j, doctor finds %j', async ([proxy, addresses, expected]) => {
  const installation: any = { deployment: () => ({}), settings: { proxy, consul: { addresses } } };
  const severities = [];
  for await (const { severity } of consulAddress.run(installation, new AbortController().signal)) {
    severities.push(severity);
  }
  expect(severities).toEqual(expected);
});
