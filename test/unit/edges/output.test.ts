import { describe, expect, it } from 'vitest';
import { edges } from '../../../src/cli/commands/edges.ts';
import { progressOn } from '../../../src/cli/progress.ts';
import { parseStats } from '../../../src/diagnose/edges/proxy-stats.ts';
import { formatEdges } from '../../../src/diagnose/edges/report.ts';
import { NameSpelling } from '../../../src/diagnose/name-spelling.ts';
import { runInProcess } from '../../support/in-process.ts';

describe('progress', () => {
  function shown(isTTY: boolean, msForEach: number) {
    let [now, text] = [1e9, ''];
    const stream: any = { isTTY, write: (more: string) => (text += more) };
    const show = progressOn(stream, { now: () => now, sleep: async () => {} }, 'proxies');
    for (let done = 0; done <= 4; done++, now += msForEach) show(done, 4);
    return text;
  }

  it('is one line on a terminal, and is gone at the end', () => {
    expect(shown(true, 60).split('\r\x1b[K')).toEqual(['', 'Read 0 of 4 proxies', 'Read 2 of 4 proxies', '']);
  });

  it('is a line now and then in a log, and none for a short run', () => {
    expect([shown(false, 3000), shown(false, 100)]).toEqual(['Read 2 of 4 proxies\n', '']);
  });
});

it("writes a namespace's own names short, and leaves a peer's as it is", () => {
  const counts = { from: 'web--shop', routedBy: ['consul'], requests: 0, connections: 2.5, failed: 0, denied: 0 };
  const rows = [
    {
      ...counts,
      to: 'api--shop',
      requests: 4000,
      connections: 0,
      failed: 1,
      latencyMs: { p50: 0, p95: 12, p99: 1200 },
    },
    { ...counts, to: 'db--data', failed: 0.5, isEstimate: true },
    { ...counts, to: 'db--data', peer: 'east' },
    { ...counts, to: '(outside)', routedBy: [] },
  ];
  const table = formatEdges(rows, {
    names: new NameSpelling({ flatNamespace: 'consul' }),
    namespace: 'shop',
    isRate: true,
  });
  expect(table.replace(/ {2,}/g, '|').split('\n').slice(1)).toEqual([
    'web|api|consul|4000.0/s|-|<0.1%|0%|<1ms|12ms|1.2s',
    'web|db.data|consul|-|2.5/s|~20.0%|-|-|-|-',
    'web|db--data (peer east)|consul|-|2.5/s|0%|-|-|-|-',
    'web|(outside)|-|-|2.5/s|0%|-|-|-|-',
    '',
  ]);
});

it.each(['<html>', '{"stats":[{"name":"server.uptime","value":"long"}]}'])('refuses %s as statistics', (text) => {
  expect(() => parseStats(text)).toThrow("did not answer with Envoy's statistics");
});

it('refuses --intentions with --watch', async () => {
  expect(await runInProcess(edges, ['--intentions', '--watch'])).toMatchObject({ status: 2, stdout: '' });
});
