import { isIP } from 'node:net';
import { InvalidValue, quote } from '../../runtime/errors.ts';

/**
 * Envoy takes a TLS server name of 255 bytes, and a longer one keeps every caller's proxy from starting. Consul adds 62
 * bytes and the datacenter to a service's name, so this leaves 33 for the datacenter.
 */
export const MAX_NAME_BYTES = 160;

export function checkNameLength(name: string): void {
  const bytes = Buffer.byteLength(name);
  if (bytes > MAX_NAME_BYTES)
    throw new InvalidValue(`${quote(name)} has ${bytes} bytes, too many for Envoy; use at most ${MAX_NAME_BYTES}`);
}

/**
 * The name of a service, datacenter, peer or query. Consul allows others, but they break URLs, certificates or flags.
 */
export function parseConsulName(text: string): string {
  checkNameLength(text);
  if (/^\w[\w.-]*$/.test(text)) return text;
  throw new InvalidValue(`${quote(text)} is not a Consul name; use letters, digits, "-", "_" and "."`);
}

function familyOf(address: string): number {
  return address.includes('%') ? 0 : isIP(address);
}

export function parseIpAddress(text: string): string {
  if (familyOf(text) !== 0) return text;
  throw new InvalidValue(`${quote(text)} is not an IP address; write one such as 127.0.0.2`);
}

export function parseCidr(text: string): string {
  const [, address = '', bits = '0'] = /^([^/]+)(?:\/(0|[1-9]\d{0,2}))?$/.exec(text) ?? [];
  const family = familyOf(address);
  if (family !== 0 && Number(bits) <= (family === 4 ? 32 : 128)) return text;
  throw new InvalidValue(`${quote(text)} is not an address or CIDR; write one such as 10.0.0.1 or 10.0.0.0/8`);
}

/** Both ends are included; a single number has two equal ends. */
export interface NumberRange {
  first: number;
  last: number;
}

function rangeOf(noun: string, min: number, max: number, example: string): (text: string) => NumberRange {
  return (text) => {
    const [, first, last = first] = /^(\d+)(?:[:-](\d+))?$/.exec(text) ?? [];
    const range = { first: Number(first), last: Number(last) };
    if (range.first >= min && range.first <= range.last && range.last <= max) return range;
    throw new InvalidValue(`${quote(text)} is not a ${noun} or a range of them; write one such as ${example}`);
  };
}

export const parsePortRange = rangeOf('port', 1, 65535, '5432 or 7000:7010');
export const parseUidRange = rangeOf('user id', 0, 2 ** 31 - 1, '1000 or 1000-1010');

export function parseAbsolutePath(text: string): string {
  if (/^\/[!-~]*$/.test(text)) return text;
  throw new InvalidValue(`${quote(text)} is not a path; start it with "/" and use no spaces`);
}

/** Comma-separated, where `\,` is a comma. */
export function parseTags(text: string): string[] {
  return text
    .split(/(?<!\\),/)
    .map((tag) => tag.replaceAll('\\,', ',').trim())
    .filter((tag) => tag !== '');
}

/** Splits as a shell does, with quotes and backslashes, and expands nothing. */
export function parseWords(text: string): string[] {
  const words: string[] = [];
  let word: string | undefined;
  let openQuote: string | undefined;
  for (let at = 0; at < text.length; at++) {
    const character = text.charAt(at);
    if (character === openQuote) {
      openQuote = undefined;
    } else if (character === '\\' && openQuote !== "'") {
      if (++at === text.length) throw new InvalidValue(`${quote(text)} ends in a backslash; remove or double it`);
      word = (word ?? '') + text.charAt(at);
    } else if (openQuote === undefined && (character === '"' || character === "'")) {
      openQuote = character;
      word ??= '';
    } else if (openQuote === undefined && ' \t\r\n'.includes(character)) {
      if (word !== undefined) words.push(word);
      word = undefined;
    } else {
      word = (word ?? '') + character;
    }
  }
  if (openQuote) throw new InvalidValue(`${quote(text)} has an unclosed ${openQuote}; close it`);
  if (text.includes('\0')) throw new InvalidValue(`${quote(text)} holds a NUL character; remove it`);
  return word === undefined ? words : [...words, word];
}
