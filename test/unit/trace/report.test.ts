import { describe, expect, it } from 'vitest';
import { trace } from '../../../src/cli/commands/trace.ts';
import { isAnswerIn } from '../../../src/diagnose/trace/pods/pod-probes.ts';
import { formatTrace } from '../../../src/diagnose/trace/report.ts';
import { acceptsAt, parseSocketTable } from '../../../src/diagnose/trace/pods/socket-table.ts';
import { fail, pass, unknown, warn, worstOf } from '../../../src/diagnose/trace/step.ts';
import { parseWorkload } from '../../../src/diagnose/workloads.ts';
import { runInProcess } from '../../support/in-process.ts';

it('never lets a pass or a warning hide what was not checked', () => {
  expect(worstOf(pass('a'), warn('b', 'c'), unknown('d')).status).toBe('unknown');
  expect(worstOf().status).toBe('unknown');
});

it('marks where the call stops, ends with the remedy, and prints no control character of a pod', () => {
  const steps = [
    { id: 'caller', ...warn('a \u001b[2Jpod', 'not the cause') },
    { id: 'intention', ...fail('denied', 'kind: A\nspec:\n  b: c\n') },
  ] as const;
  expect(formatTrace({ arrives: false, steps: [...steps] }, false)).toBe(
    `  warning  caller       a [2Jpod
> FAILED   intention    denied

The call stops at the step intention.

Remedy for intention:
kind: A
spec:
  b: c
`,
  );
});

it("reads the kernel's table of sockets", () => {
  const row = (local: string, state: string) => `  0: ${local} 00000000:0000 ${state} 0:0 00:0 0 1000 0 1 1`;
  const listeners = parseSocketTable(
    [
      '  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode',
      row('0500F40A:1F90', '0A'),
      row('0100007F:1F91', '01'),
      row('00000000000000000000000001000000:0050', '0A'),
      row('0000000000000000FFFF00000100007F:0051', '0A'),
      row('00000000000000000000000000000000:0052', '0A'),
    ].join('\n'),
  );
  expect(listeners.map((each) => [each.address, each.port, each.uid, acceptsAt(each, '127.0.0.1')])).toEqual([
    ['10.244.0.5', 8080, 1000, false],
    ['::1', 80, 1000, false],
    ['127.0.0.1', 81, 1000, true],
    ['::', 82, 1000, true],
  ]);
});

it.for([
  ['HTTP/1.1 400 Bad Request\r\n\r\n', true],
  ['-ERR unknown command', false],
  ['HTTP/1.0 400 Bad Request\r\n\r\nClient sent an HTTP request to an HTTPS server.\n', false],
] as const)('takes the answer %j for HTTP: %s', ([answer, expected]) => {
  expect(isAnswerIn('http', Buffer.from(answer))).toBe(expected);
});

describe('the operands', () => {
  it.for(['deploy/web', 'deployment/web', 'Deployments.apps/web'])('may name a workload as %s', (text) => {
    expect(parseWorkload(text)).toEqual({ kind: 'Deployment', name: 'web' });
  });

  it.for([
    [['service/web', 'db'], 'FROM: "service/web" is not a pod or workload'],
    [['web', 'db:sql'], 'TO: "db:sql" is not an address'],
    [['web', 'svc/db'], 'TO: "svc/db" names an object; write what the app dials'],
    [['web', 'deploy/db'], 'TO: "deploy/db" names an object; write what the app dials'],
    [['web', 'db', '--header=secret'], '--header: is not a header'],
  ] as const)('are refused as %j, before any cluster is looked for', async ([args, message]) => {
    expect(await runInProcess(trace, [...args])).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
  });
});
