/** A pod's author controls all that is parsed here, and it goes to a root process. Only numbers and addresses come out. */
import { isIP } from 'node:net';
import * as z from 'zod';
import {
  MAX_CONSUL_SERVERS,
  MAX_NAMESERVERS,
  POD_ENV,
  type Redirection,
  type RulesRequest,
} from '../mesh/pods/contract.ts';
import { MAX_LIST_LENGTH } from '../mesh/values/scalars.ts';
import { type NumberRange, parseCidr, parsePortRange, parseUidRange } from '../mesh/values/syntax.ts';
import { InvalidValue } from '../runtime/errors.ts';

/** Admission adds a few ports of its own to the user's list. */
const MAX_ITEMS = MAX_LIST_LENGTH + 10;

const port = z.int().min(1).max(65535);
const id = z
  .int()
  .min(1)
  .max(2 ** 31 - 1);

/** A list of what `parse` makes of each text. A text on which it throws is refused. */
function listOf(parse: (text: string) => string): z.ZodType<string[]> {
  const item = z.string().transform((text, context) => {
    try {
      return parse(text);
    } catch {
      context.addIssue('is not as the injector writes it');
      return z.NEVER;
    }
  });
  return z.array(item).max(MAX_ITEMS);
}

const spelt = ({ first, last }: NumberRange, separator: string): string =>
  first === last ? `${first}` : `${first}${separator}${last}`;
const portRanges = listOf((text) => spelt(parsePortRange(text), ':'));

const redirectionSchema: z.ZodType<Redirection> = z.object({
  proxyUid: id,
  lifecycleUid: id,
  lifecycleGid: z
    .int()
    .min(0)
    .max(2 ** 31 - 1),
  dns: z.literal(['forwarder', false]),
  excludeInboundPorts: portRanges,
  excludeOutboundPorts: portRanges,
  excludeOutboundCidrs: listOf(parseCidr),
  excludeUids: listOf((text) => spelt(parseUidRange(text), '-')),
  byNodeAgent: z.literal(true),
});

const ipAddress = z.string().refine((address) => isIP(address) !== 0);

const requestSchema: z.ZodType<RulesRequest> = z.object({
  v: z.literal(1),
  podUid: z.string(),
  nameservers: z.array(ipAddress).max(MAX_NAMESERVERS),
  proxyPorts: z.object({ inbound: port, outbound: port, exposed: z.array(port).max(MAX_ITEMS) }),
  consulServers: z
    .object({ ips: z.array(ipAddress).max(MAX_CONSUL_SERVERS), ports: z.array(port).max(MAX_CONSUL_SERVERS) })
    .optional(),
});

/** The error names the field and never its value, which could be anything. */
function parsed<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const { data, error } = schema.safeParse(value);
  if (error) throw new InvalidValue(`${what} is damaged at ${error.issues[0]?.path.join('.') || 'its top'}`);
  return data;
}

export const parseRedirection = (value: unknown): Redirection =>
  parsed(redirectionSchema, value, `the redirection in ${POD_ENV.config}`);

export const parseRequest = (value: unknown): RulesRequest => parsed(requestSchema, value, "init's request");
