// Like a clustered database: it dials each address of its headless Service, and is ready once three members answer.
import { lookup } from 'node:dns/promises';
import { createServer, get } from 'node:http';
import { hostname } from 'node:os';
import { text } from 'node:stream/consumers';

const [PEER_PORT, MEMBERS] = [7800, 3];
const members = new Set<string>();

async function discover() {
  for (const { address } of await lookup(process.env.PEERS, { family: 4, all: true }).catch(() => [])) {
    get(`http://${address}:${PEER_PORT}/name`, { agent: false }, (response) => {
      text(response).then((name) => members.add(name), console.error);
    }).on('error', () => {});
  }
  if (members.size < MEMBERS) setTimeout(discover, 500);
}

process.on('SIGTERM', () => process.exit(0));
createServer(({ url }, response) => {
  if (url === '/name') response.end(hostname());
  else response.writeHead(members.size < MEMBERS ? 503 : 200).end([...members].sort().join());
}).listen(PEER_PORT);
createServer((_, response) => response.end(hostname())).listen(8080);
void discover();
