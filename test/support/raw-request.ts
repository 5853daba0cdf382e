import http from 'node:http';
import https from 'node:https';

export interface RawResponse {
  status: number;
  headers: http.IncomingHttpHeaders;
  /** Parsed where it is JSON, text otherwise. */
  body: any;
}

interface RawOptions {
  body?: unknown;
  headers?: Record<string, string>;
  agent?: http.Agent;
  ca?: string;
}

/** One HTTP call that shares no code with the clients under test. */
export function rawRequest(method: string, url: string, { body, ...options }: RawOptions = {}) {
  const payload =
    body === undefined || typeof body === 'string' || body instanceof Buffer ? body : JSON.stringify(body);
  const headers = { ...options.headers, 'content-length': Buffer.byteLength(payload ?? '') };
  return new Promise<RawResponse>((resolve, reject) => {
    const transport = url.startsWith('https:') ? https : http;
    const call = { agent: false, ...options, method, headers, signal: AbortSignal.timeout(90_000) };
    transport
      .request(url, call, (response) => {
        const chunks: Buffer[] = [];
        response.on('data', (chunk) => chunks.push(chunk)).on('error', reject);
        response.on('end', () => {
          const text = Buffer.concat(chunks).toString();
          resolve({ status: response.statusCode ?? 0, headers: response.headers, body: parsedOrText(text) });
        });
      })
      .on('error', reject)
      .end(payload);
  });
}

function parsedOrText(text: string) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** The body of a successful answer. */
export async function bodyOf(what: string, answer: Promise<RawResponse>) {
  const { status, body } = await answer;
  if (status >= 300) throw new Error(`${what}: ${status} ${body.message ?? JSON.stringify(body)}`);
  return body;
}
