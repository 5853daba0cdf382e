import { isIP } from 'node:net';
import { Client, credentials, type ServiceError, status } from '@grpc/grpc-js';
import protobuf from 'protobufjs/minimal.js';
import { hostAndPort } from '../../consul/servers.ts';
import { appAddresses, type Probing } from './probing.ts';

const METHOD = '/grpc.health.v1.Health/Check';
/** Protobuf's tags for field 1: the request's service name, and the answer's status. */
const SERVICE_TAG = 0x0a;
const STATUS_TAG = 0x08;
const WIRE_TYPE_BITS = 7;
const SERVING = 1;

function encodeRequest(service: string): Buffer {
  const writer = protobuf.Writer.create();
  if (service) writer.uint32(SERVICE_TAG).string(service);
  return Buffer.from(writer.finish());
}

function decodeIsServing(message: Buffer): boolean {
  const reader = protobuf.Reader.create(message);
  let isServing = false;
  while (reader.pos < reader.len) {
    const tag = reader.uint32();
    if (tag === STATUS_TAG) isServing = reader.int32() === SERVING;
    else reader.skipType(tag & WIRE_TYPE_BITS);
  }
  return isServing;
}

/** Each probe has a new connection, as the kubelet's has. */
function check(probing: Probing, ip: string, port: number, service: string): Promise<ServiceError | boolean> {
  const client = new Client(`ipv${isIP(ip)}:${hostAndPort(ip, port)}`, credentials.createInsecure(), {
    'grpc.default_authority': hostAndPort(probing.podIp, port),
    'grpc.primary_user_agent': probing.userAgent,
    'grpc.use_local_subchannel_pool': 1,
    'grpc.enable_channelz': 0,
    'grpc.enable_http_proxy': 0,
    'grpc.enable_retries': 0,
  });
  return new Promise((resolve) => {
    const call = client.makeUnaryRequest(METHOD, encodeRequest, decodeIsServing, service, (error, isServing) => {
      client.close();
      resolve(error ?? isServing === true);
    });
    probing.signal.addEventListener('abort', () => call.cancel());
  });
}

/** Throws unless the app answers SERVING. */
export async function probeGrpc(probing: Probing, port: number, service: string): Promise<void> {
  for (const ip of appAddresses(probing)) {
    probing.signal.throwIfAborted();
    const outcome = await check(probing, ip, port, service);
    if (outcome === true) return;
    if (outcome === false) throw new Error('the service is not SERVING');
    if (outcome.code !== status.UNAVAILABLE) throw new Error(`gRPC status ${status[outcome.code] ?? outcome.code}`);
  }
  throw new Error(`gRPC status UNAVAILABLE at ${appAddresses(probing).join(' and ')}`);
}
