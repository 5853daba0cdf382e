/** The access logs that proxy-defaults asks for, for a listener that Consul does not build. */
import { type EnvoyJson, extension } from './filters.ts';

export interface AccessLogSettings {
  Enabled?: boolean;
  DisableListenerLogs?: boolean;
  Type?: string;
  Path?: string;
  JSONFormat?: string;
  TextFormat?: string;
}

const operators = (names: string[]): [string, string][] => names.map((name) => [name, `%${name.toUpperCase()}%`]);

/** The fields of Consul's default format, so that one parser reads the logs of every listener. */
const DEFAULT_FIELDS = {
  ...Object.fromEntries(
    operators([
      'start_time',
      'duration',
      'protocol',
      'route_name',
      'requested_server_name',
      'bytes_received',
      'bytes_sent',
      'response_code',
      'response_code_details',
      'response_flags',
      'connection_termination_details',
      'downstream_local_address',
      'downstream_remote_address',
      'upstream_cluster',
      'upstream_host',
      'upstream_local_address',
      'upstream_transport_failure_reason',
    ]),
  ),
  authority: '%REQ(:AUTHORITY)%',
  method: '%REQ(:METHOD)%',
  path: '%REQ(X-ENVOY-ORIGINAL-PATH?:PATH)%',
  request_id: '%REQ(X-REQUEST-ID)%',
  user_agent: '%REQ(USER-AGENT)%',
  x_forwarded_for: '%REQ(X-FORWARDED-FOR)%',
  upstream_service_time: '%RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)%',
};

/** Consul stores a `JSONFormat` only if it is valid JSON. */
function formatOf({ JSONFormat, TextFormat }: AccessLogSettings): EnvoyJson {
  if (JSONFormat) return { json_format: JSON.parse(JSONFormat) };
  if (TextFormat) return { text_format_source: { inline_string: TextFormat.replace(/\n?$/, '\n') } };
  return { json_format: DEFAULT_FIELDS };
}

function logger(name: string, settings: AccessLogSettings): EnvoyJson {
  const config = { log_format: formatOf(settings) };
  if (settings.Type === 'file') {
    return extension(name, 'access_loggers.file.v3.FileAccessLog', { ...config, path: settings.Path });
  }
  const stream = settings.Type === 'stderr' ? 'Stderr' : 'Stdout';
  return extension(name, `access_loggers.stream.v3.${stream}AccessLog`, config);
}

/** For a filter: a line for each connection that it served. */
export function connectionLogs(settings: AccessLogSettings = {}): EnvoyJson[] | undefined {
  return settings.Enabled ? [logger('Consul Listener Filter Log', settings)] : undefined;
}

/** For a listener: a line for each connection that matched no filter chain. */
export function listenerLogs(settings: AccessLogSettings = {}): EnvoyJson[] | undefined {
  if (!settings.Enabled || settings.DisableListenerLogs) return undefined;
  return [{ ...logger('Consul Listener Log', settings), filter: { response_flag_filter: { flags: ['NR'] } } }];
}
