/**
 * The relay has TLS even on loopback. An app could otherwise take the relay's port, and be sent the pod's token. And
 * without TLS the dataplane sends an empty `:authority`, for which Node's HTTP/2 refuses the call.
 */
import { generateKeyPairSync, sign, X509Certificate } from 'node:crypto';
import { RELAY_SERVER_NAME } from '../../mesh/pods/consul-relay.ts';
import { POD_FILES } from '../../mesh/pods/contract.ts';
import { OWN_FILES, type PodVolume } from '../volume/pod-volume.ts';

/** Both are PEM. */
export interface RelayCertificate {
  cert: string;
  key: string;
}

const TAG = {
  integer: 0x02,
  bitString: 0x03,
  octetString: 0x04,
  oid: 0x06,
  utf8String: 0x0c,
  utcTime: 0x17,
  generalizedTime: 0x18,
  sequence: 0x30,
  set: 0x31,
  dnsName: 0x82,
  version: 0xa0,
  extensions: 0xa3,
} as const;
const OID = { ecdsaWithSha256: '2a8648ce3d040302', commonName: '550403', subjectAltName: '551d11' } as const;
const VERSION_3 = 2;
/** The key lives as long as its pod, so the certificate is valid whatever the node's clock says. */
const VALID = { from: '700101000000Z', until: '99991231235959Z' } as const;

/** One DER value. A library for certificates would add megabytes to every pod, to fill in this one fixed form. */
function der(tag: number, ...parts: (Buffer | string)[]): Buffer {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const { length } = body;
  const size = length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.of(tag, ...size), body]);
}

const oid = (hex: string): Buffer => der(TAG.oid, Buffer.from(hex, 'hex'));

/** A new key, and a self-signed certificate for it. */
export function makeRelayCertificate(): RelayCertificate {
  const { publicKey, privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const algorithm = der(TAG.sequence, oid(OID.ecdsaWithSha256));
  const commonName = der(TAG.sequence, oid(OID.commonName), der(TAG.utf8String, RELAY_SERVER_NAME));
  const name = der(TAG.sequence, der(TAG.set, commonName));
  const altNames = der(TAG.octetString, der(TAG.sequence, der(TAG.dnsName, RELAY_SERVER_NAME)));
  const serialNumber = der(TAG.integer, Buffer.of(1));
  const signed = der(
    TAG.sequence,
    der(TAG.version, der(TAG.integer, Buffer.of(VERSION_3))),
    serialNumber,
    algorithm,
    name,
    der(TAG.sequence, der(TAG.utcTime, VALID.from), der(TAG.generalizedTime, VALID.until)),
    name,
    publicKey.export({ type: 'spki', format: 'der' }),
    der(TAG.extensions, der(TAG.sequence, der(TAG.sequence, oid(OID.subjectAltName), altNames))),
  );
  const signature = der(TAG.bitString, Buffer.of(0), sign('sha256', signed, privateKey));
  return {
    cert: new X509Certificate(der(TAG.sequence, signed, algorithm, signature)).toString(),
    key: privateKey.export({ type: 'pkcs8', format: 'pem' }).toString(),
  };
}

/** A dataplane reads the certificate only as it starts, so the pod keeps its first one through any crash. */
export function podRelayCertificate(volume: PodVolume): RelayCertificate {
  const [cert, key] = [volume.read(POD_FILES.relayCertificate), volume.read(OWN_FILES.relayKey)];
  if (cert && key) return { cert, key };
  const made = makeRelayCertificate();
  volume.write(OWN_FILES.relayKey, made.key, 0o600);
  volume.write(POD_FILES.relayCertificate, made.cert);
  return made;
}
