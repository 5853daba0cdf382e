import { InvalidValue, quote } from '../../runtime/errors.ts';
import { isObject } from '../values/json.ts';
import { oneOf, parsePortNumber, wholeNumber } from '../values/scalars.ts';
import { parseAbsolutePath } from '../values/syntax.ts';
import { asText, type Check, endsIn, type FieldRule, keyIn } from './map-fields.ts';
import { MARK } from './ownership.ts';

/** Values that Consul stores without a look, and then ignores or misreads. */

const OWN_META: string[] = [MARK.source, MARK.clusterId, MARK.namespace, MARK.resourceName];
/** Consul allows 64 pairs, and the injector's mark takes some of them. */
const MAX_META = 64 - OWN_META.length;

const anyCase = (check: Check<string>): Check => asText((text) => check(text.toLowerCase()));
const checkProtocol = anyCase(oneOf('tcp', 'http', 'http2', 'grpc'));
/** Consul ignores a negative count, or wraps it round to four billion. */
const checkCount = asText(wholeNumber(0, 2 ** 32 - 1));

function checkProxyConfig(config: unknown): void {
  if (isObject(config)) checkProtocol(config[keyIn(config, 'protocol')]);
}

function checkMetaCount(meta: unknown): void {
  const count = Object.keys(isObject(meta) ? meta : {}).filter((key) => !OWN_META.includes(key)).length;
  if (count > MAX_META)
    throw new InvalidValue(`has ${count} keys; keep to ${MAX_META}, as Consul takes 64 and the injector adds its own`);
}

function checkWeight(text: string): void {
  const weight = Number(text);
  if (weight !== 0 && !(weight >= 0.01 && weight <= 100))
    throw new InvalidValue(`${quote(text)} is not a percentage; write 0, or a number from 0.01 to 100`);
}

function checkConsumer(consumer: unknown): void {
  if (isObject(consumer) && !Object.values(consumer).some(Boolean))
    throw new InvalidValue('names nobody; give the peer that gets the service');
}

function refusePeerInDefaults(): never {
  throw new InvalidValue('the defaults are for every upstream; move the peer to one of the overrides');
}

/** Consul follows a pointer to each item of some lists without a look. */
function checkItems(list: unknown): void {
  if (Array.isArray(list) && list.includes(null)) throw new InvalidValue('has an empty item; fill it in or remove it');
}

export const VALUE_RULES: FieldRule[] = [
  [endsIn('spec.mode'), asText(oneOf('transparent', 'direct'))],
  [endsIn('meshGateway.mode'), asText(oneOf('none', 'local', 'remote'))],
  [endsIn('spec.protocol', 'defaults.protocol', 'overrides.protocol'), checkProtocol],
  [endsIn('spec.config'), checkProxyConfig],
  [endsIn('expose.paths.path'), asText(parseAbsolutePath)],
  [endsIn('expose.paths.protocol'), anyCase(oneOf('http', 'http2'))],
  [endsIn('listenerPort', 'localPathPort', 'listeners.port'), asText(parsePortNumber)],
  [endsIn('outboundListenerPort'), asText(wholeNumber(0, 65535))],
  [
    endsIn('maxInboundConnections', 'localConnectTimeoutMs', 'localRequestTimeoutMs', 'maxRequestHeadersKB'),
    checkCount,
  ],
  [endsIn('maxConnections', 'maxPendingRequests', 'maxConcurrentRequests', 'maxFailures'), checkCount],
  [endsIn('numRetries', 'retryOnStatusCodes', 'choiceCount', 'minimumRingSize', 'maximumRingSize'), checkCount],
  [endsIn('splits.weight'), asText(checkWeight)],
  [endsIn('upstreamConfig.defaults.peer'), asText(refusePeerInDefaults)],
  [endsIn('services.consumers'), checkConsumer],
  [endsIn('spec.meta'), checkMetaCount],
  [() => true, checkItems],
];
