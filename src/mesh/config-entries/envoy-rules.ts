import { InvalidValue, quote } from '../../runtime/errors.ts';
import { isObject } from '../values/json.ts';
import { checkRe2 } from '../values/re2.ts';
import { asText, endsIn, type FieldRule } from './map-fields.ts';

/**
 * Values that Consul passes on and Envoy refuses. Envoy then drops the whole update, so a running proxy goes stale and a
 * new one lacks its routes or never starts.
 */

const MAX_SERVER_NAME_BYTES = 255;

function checkOneLine(text: string): void {
  if (/[\0\r\n]/.test(text))
    throw new InvalidValue(`${quote(text)} holds a line break or a NUL, which Envoy refuses; remove it`);
}

function checkServerName(name: string): void {
  checkOneLine(name);
  if (Buffer.byteLength(name) > MAX_SERVER_NAME_BYTES)
    throw new InvalidValue(`${quote(name)} is too long for Envoy; use at most ${MAX_SERVER_NAME_BYTES} bytes`);
}

function checkChangedHeader(name: string): void {
  checkOneLine(name);
  if (/^(:|host$|$)/i.test(name))
    throw new InvalidValue(`Envoy lets no route change the header ${quote(name)}; remove it`);
}

/** Envoy reads `%NAME%` and `%NAME(argument):length%` in a header's value as variables, and `%%` as a percent sign. */
function checkHeaderValue(value: string): void {
  checkOneLine(value);
  if (value.replace(/%%|%\w+(\([^)]{0,256}\))?(:\d+)?%/g, '').includes('%'))
    throw new InvalidValue(`in ${quote(value)}, Envoy takes "%" for the start of a variable; write "%%"`);
}

function checkHeaders(headers: unknown): void {
  for (const [name, value] of Object.entries(isObject(headers) ? headers : {})) {
    checkChangedHeader(name);
    asText(checkHeaderValue)(value);
  }
}

function checkAboveZero(duration: string): void {
  if (!/[1-9]/.test(duration))
    throw new InvalidValue(`Envoy refuses ${quote(duration)}; write a duration above zero, or leave it out for 30s`);
}

export const ENVOY_RULES: FieldRule[] = [
  [endsIn('externalSNI', 'sni'), asText(checkServerName)],
  [endsIn('pathExact', 'pathPrefix', 'prefixRewrite', 'header.name', 'headerName', 'fieldValue'), asText(checkOneLine)],
  [endsIn('pathRegex', 'regex'), asText(checkRe2)],
  [endsIn('add', 'set'), checkHeaders],
  [endsIn('remove'), asText(checkChangedHeader)],
  [endsIn('baseEjectionTime'), asText(checkAboveZero)],
];
