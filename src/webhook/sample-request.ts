import { shellWord } from '../runtime/shell-word.ts';
import { INJECT_ANNOTATION } from '../mesh/keys.ts';

const SAMPLE_REVIEW = {
  apiVersion: 'admission.k8s.io/v1',
  kind: 'AdmissionReview',
  request: {
    uid: '1',
    kind: { group: '', version: 'v1', kind: 'Pod' },
    operation: 'CREATE',
    namespace: 'default',
    object: {
      metadata: { name: 'web', annotations: { [INJECT_ANNOTATION]: 'true' } },
      spec: { containers: [{ name: 'web', image: 'nginx', ports: [{ containerPort: 80 }] }] },
    },
  },
};

/** A command that sends one review to a webhook serving the development certificate. */
export function sampleCurl(webhookUrl: string, caFile: string): string {
  const { port, hostname } = new URL(webhookUrl);
  const isLocal = ['127.0.0.1', '0.0.0.0', '[::]'].includes(hostname);
  // The development certificate covers only localhost and the loopback addresses.
  const target = isLocal
    ? `https://127.0.0.1:${port || 443}`
    : `--connect-to ${shellWord(`::${hostname}:`)} https://localhost:${port || 443}`;
  const body = shellWord(JSON.stringify(SAMPLE_REVIEW));
  return `curl --cacert ${shellWord(caFile)} -H 'Content-Type: application/json' -d ${body} ${target}/mutate`;
}
