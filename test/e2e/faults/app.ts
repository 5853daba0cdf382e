// The app of the fault run's pods. It answers with its pod's name, and calls each host among its arguments.
import { createServer, get } from 'node:http';
import { hostname } from 'node:os';
import { text } from 'node:stream/consumers';

const INTERVAL_MS = 400;
const TIMEOUT_MS = 20_000;

const hosts = process.argv.slice(1);
const underWay = new Set<Promise<unknown>>();
let turns = 0;

/** One try on a new connection, so that each call makes the proxy choose an instance. */
async function call(host: string): Promise<object> {
  let stage = 'in the look-up';
  const response = await new Promise<any>((resolve, reject) => {
    get(`http://${host}/`, { agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) }, resolve)
      .on('socket', (socket) => socket.on('lookup', (error) => error || (stage = 'after the look-up')))
      .on('error', (error) => reject(new Error(`${error.message}, ${stage}`)));
  });
  const body = await text(response);
  if (response.statusCode !== 200) throw new Error(`status ${response.statusCode}: ${body}`);
  return JSON.parse(body);
}

function callEach() {
  const turn = turns++;
  for (const host of hosts) {
    const began = Date.now();
    const done = call(host)
      .catch((error) => ({ error: error.message }))
      .then((outcome) => console.log(JSON.stringify({ host, turn, began, ended: Date.now(), ...outcome })))
      .finally(() => underWay.delete(done));
    underWay.add(done);
  }
}

// Envoy keeps its connections to the app. A request that crosses the app's close of an idle one would get a 503.
createServer({ keepAliveTimeout: 0 }, ({ headers }, response) => {
  response.end(JSON.stringify({ answeredBy: hostname(), revision: Number(headers['x-revision'] ?? 0) }));
}).listen(8080);

callEach();
const timer = setInterval(callEach, INTERVAL_MS);

// It finishes its own calls, but like many apps it drains none of those that it serves.
process.on('SIGTERM', async () => {
  clearInterval(timer);
  await Promise.all(underWay);
  process.stdout.write(`${JSON.stringify({ total: turns * hosts.length })}\n`, () => process.exit(0));
});
