// The least that Node needs to make the calls of init or of the hook: no retries, deadlines, checks or files.
const { Agent, request } = require('node:https');

const { url, ca, calls } = JSON.parse(process.env.BARE_CALLS);
const agent = new Agent({ keepAlive: true, ca });
let token = process.env.BARE_TOKEN;

function call({ method, path, body }) {
  return new Promise((resolve, reject) => {
    const headers = token ? { 'x-consul-token': token } : {};
    request(url + path, { method, headers, agent }, (response) => {
      let text = '';
      response.on('data', (chunk) => (text += chunk));
      response.on('end', () => (response.statusCode === 200 ? resolve(JSON.parse(text)) : reject(new Error(text))));
    })
      .on('error', reject)
      .end(JSON.stringify(body));
  });
}

async function main() {
  for (const each of calls) token = (await call(each)).SecretID ?? token;
  process.stdout.write(token);
  process.exit(0);
}

void main();
