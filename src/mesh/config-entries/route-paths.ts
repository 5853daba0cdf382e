import { isObject } from '../values/json.ts';
import { readBool } from '../values/scalars.ts';
import { endsIn, keyIn, mapFields } from './map-fields.ts';

type Fields = Record<string, unknown>;

const isRoute = endsIn('spec.routes');

/** Consul takes a list of one item for the item. */
function valueIn(fields: Fields, name: string): unknown {
  const value = fields[keyIn(fields, name)];
  return Array.isArray(value) && value.length === 1 ? value[0] : value;
}

const withValue = (fields: Fields, name: string, value: unknown): Fields => ({
  ...fields,
  [keyIn(fields, name)]: value,
});

/** Matches what starts with the prefix, whatever the case of its ASCII letters, as Envoy compares a prefix. */
function anyCaseExpression(prefix: string): string {
  const escaped = prefix.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
  return `${escaped.replace(/[a-z]/gi, (letter) => `[${letter.toLowerCase()}${letter.toUpperCase()}]`)}.*`;
}

function withWholePath(route: Fields): Fields {
  const [match, destination] = [valueIn(route, 'match'), valueIn(route, 'destination')];
  if (!isObject(match) || !isObject(destination) || valueIn(destination, 'prefixRewrite')) return route;
  const http = valueIn(match, 'http');
  if (!isObject(http)) return route;
  const prefix = valueIn(http, 'pathPrefix');
  // The prefix "/" is put back by Consul. A match that is invalid stays so, for Consul to refuse.
  if (typeof prefix !== 'string' || !/^\/./.test(prefix) || valueIn(http, 'pathRegex')) return route;
  if (!readBool(String(valueIn(http, 'caseInsensitive'))))
    return withValue(route, 'destination', withValue(destination, 'prefixRewrite', prefix));
  // A rewrite would give the app the prefix in the route's case instead of the caller's.
  const byExpression = withValue(withValue(http, 'pathPrefix', ''), 'pathRegex', anyCaseExpression(prefix));
  return withValue(route, 'match', withValue(match, 'http', byExpression));
}

/**
 * Some releases of Consul strip the prefix that a route matched, if the route has a destination and no `prefixRewrite`.
 * The callee's intentions then judge the shorter path, and let a denied one in. This gives such routes a form that
 * keeps the path on every release. Exact paths and expressions are never stripped.
 */
export function withWholePaths(spec: Fields): Fields {
  return mapFields(spec, (field) =>
    isRoute(field) && isObject(field.value) ? withWholePath(field.value) : field.value,
  );
}
