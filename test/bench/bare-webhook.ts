import { readFileSync } from 'node:fs';
import { createServer } from 'node:https';

// The least that a webhook can do: parse the review, and answer with a patch that is already encoded.
const [folder] = process.argv.slice(2);
const read = (name: string) => readFileSync(`${folder}/${name}`, 'utf8');
const patch = read('patch');

const server = createServer({ cert: read('tls.crt'), key: read('tls.key') }, (request, reply) => {
  const chunks: Buffer[] = [];
  request.on('data', (chunk) => chunks.push(chunk));
  request.on('end', () => {
    const { apiVersion, kind, request: asked } = JSON.parse(Buffer.concat(chunks).toString());
    const response = { uid: asked.uid, allowed: true, patchType: 'JSONPatch', patch };
    reply.setHeader('content-type', 'application/json');
    reply.end(JSON.stringify({ apiVersion, kind, response }));
  });
});
server.listen(0, '127.0.0.1', () => process.send!(server.address()));
process.on('disconnect', () => process.exit());
