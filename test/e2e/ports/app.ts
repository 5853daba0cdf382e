// An app with several ports, and its client. Both run in pods, as `node -e`.
import { expect } from 'vitest';
import { eventually } from '../../support/eventually.ts';
import { PATIENCE } from '../harness/test-namespace.ts';

export const APP_PORTS = {
  /** Listens only on loopback, as the main port may. */
  main: 8080,
  admin: 9090,
  http2: 9091,
  /** The server speaks first. */
  greeter: 9092,
  /** Open on the pod's address, and in no Service. */
  undeclared: 9093,
  loopback: 9094,
};

/** Each port answers `pod:port`. At /headers it gives the request's headers, and at /wait/N it answers after N ms. */
const SERVER = `
  const ports = ${JSON.stringify(APP_PORTS)};
  process.on('SIGTERM', () => process.exit(0));
  const where = (port) => os.hostname() + ':' + port;
  const answer = (port) => (request, response) => {
    if (port === ports.http2) response.addTrailers({ 'grpc-status': '0' });
    const body = request.url === '/headers' ? JSON.stringify(request.headers) : where(port);
    setTimeout(() => response.end(body), Number(request.url.split('/wait/')[1] ?? 0));
  };
  for (const [port, host] of [[ports.main, '127.0.0.1'], [ports.admin], [ports.undeclared], [ports.loopback, '127.0.0.1']]) {
    http.createServer(answer(port)).listen(port, host).on('upgrade', (request, socket) =>
      socket.end('HTTP/1.1 101 Switching Protocols\\r\\nConnection: Upgrade\\r\\nUpgrade: websocket\\r\\n\\r\\n' + where(port)));
  }
  http2.createServer(answer(ports.http2)).listen(ports.http2);
  net.createServer((socket) => socket.on('error', () => {}).end(where(ports.greeter))).listen(ports.greeter);`;

/** A URL with the scheme `http`, `ws`, `h2` or `tcp`, alone or with the request's headers. */
export type Call = string | [url: string, headers: Record<string, string>];

/** Makes each call on a new connection. Prints a list of the answers, each a body, a status other than 200, or `failed`. */
const CLIENT = `
  const { text } = require('stream/consumers');
  const call = (given, headers) => new Promise((resolve, reject) => {
    const url = new URL(given.replace(/^\\w+/, 'http'));
    if (given.startsWith('tcp')) return resolve(text(net.connect(url.port || 80, url.hostname)));
    if (given.startsWith('h2')) {
      const stream = http2.connect(url).on('error', reject).request({ ':path': url.pathname, ...headers });
      let trailers = {};
      stream.on('trailers', (received) => (trailers = received));
      return resolve(text(stream).then((body) => body && body + ' grpc-status=' + trailers['grpc-status']));
    }
    if (given.startsWith('ws')) headers = { connection: 'Upgrade', upgrade: 'websocket', ...headers };
    http.get(url, { agent: false, headers }, (response) => resolve(response.statusCode === 200 ? text(response) : response.statusCode))
      .on('upgrade', (response, socket, head) => resolve(text(socket).then((rest) => head + rest)))
      .on('error', reject);
  });
  const timeUp = require('timers/promises').setTimeout(20000, '');
  const answerTo = (each) => Promise.race([call(...[each].flat()).catch(() => ''), timeUp]);
  Promise.all(JSON.parse(process.argv[1]).map(answerTo)).then((answers) => {
    console.log(JSON.stringify(answers.map((answer) => answer || 'failed')));
    process.exit(0);
  });`;

export async function answersTo(namespace, from, calls: Call[]): Promise<(string | number)[]> {
  return JSON.parse(await namespace.exec(from, 'node', '-e', CLIENT, JSON.stringify(calls)));
}

/** Waits until each call has its answer. */
export async function untilAnswers(namespace, from, expected: [call: Call, answer: unknown][]) {
  const calls = expected.map(([call]) => call);
  await eventually(async () => {
    const answers = await answersTo(namespace, from, calls);
    expect(calls.map((call, index) => [call, answers[index]])).toEqual(expected);
  }, PATIENCE);
}

/** The app's container. It declares only the main port. */
export const SEVERAL_PORTS_APP = { container: { command: ['node', '-e', SERVER] } };

/** A Service's ports, from each port that callers dial to its target. */
export const servicePorts = (targets: Record<number, number>) =>
  Object.entries(targets).map(([port, targetPort]) => ({ name: `port-${port}`, port: Number(port), targetPort }));
