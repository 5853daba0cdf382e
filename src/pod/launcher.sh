#!/bin/sh
# The commands that run in an injected pod. `idle` lasts as long as the pod does, so it is a shell and not Node.

# The paths are those of mesh/pods/contract.ts and volume/pod-volume.ts. Only tests set a root.
data=${CONSUL_INJECTOR_POD_ROOT-}/consul/connect-inject
leaving=$data/leaving
idle_pid=$data/lifecycle.pid
daemons=$data/daemons
token_lost=${CONSUL_INJECTOR_POD_ROOT-}/consul/pod/token-lost

# Another webhook may have set this for the app, to load an agent that our image does not have.
unset NODE_OPTIONS

become_node() {
  program=$(readlink -f "$0")
  exec node --max-semi-space-size=1 "${program%/*}/pod.cjs" "$1"
}

# A shell runs a trap during `wait`, but not during a foreground command.
await() {
  "$@" &
  child=$!
  wait "$child"
  status=$?
  child=
  return "$status"
}

exit_on_signal() {
  trap 'kill $child $keeper 2>/dev/null; exit 0' TERM INT
}

is_running() {
  [ -r "$1" ] && read -r pid <"$1" && kill -0 "$pid" 2>/dev/null
}

start_nginx() {
  # An nginx that was killed leaves its sockets behind, and the next could not bind them.
  rm -f "$daemons"/*.sock
  nginx -c "$daemons/nginx.conf" || return
  # nginx writes its pid file after its command has returned. Until then it must not be started again.
  for _ in $(seq 100); do
    is_running "$daemons/nginx.pid" && return
    sleep 0.1
  done
}

# dnsmasq forwards DNS. nginx relays probes, and limits how long dnsmasq waits for Consul. Both run in the background,
# since their fork sheds the pages that only their start needs.
keep_daemons_running() {
  trap 'kill $child $(cat "$daemons"/*.pid) 2>/dev/null; exit 0' TERM INT
  while true; do
    is_running "$daemons/nginx.pid" || start_nginx
    for config in "$daemons"/dnsmasq-*.conf; do
      [ -e "$config" ] || continue
      is_running "$config.pid" || dnsmasq --conf-file="$config" --pid-file="$config.pid"
    done
    await sleep 1
  done
}

idle() {
  child= keeper= handled= pause=2
  exit_on_signal
  # After a sandbox restart, the volume still has the marker from the hook that ran before it.
  rm -f "$leaving"
  echo $$ >"$idle_pid"
  if [ -n "${CONSUL_INJECTOR_DNS_FORWARDER-}${CONSUL_INJECTOR_PROBE_RELAY-}" ]; then
    await become_node configure || exit 1
    keep_daemons_running &
    keeper=$!
  fi
  # The controller changes the mark in $token_lost when Consul has lost this pod's token. `heal` then logs in again.
  while true; do
    mark=
    [ -r "$token_lost" ] && read -r mark <"$token_lost"
    if [ -n "$mark" ] && [ "$mark" != "$handled" ] && [ ! -e "$leaving" ]; then
      if await become_node heal; then handled=$mark pause=2; else pause=$((pause < 16 ? pause * 2 : 16)); fi
    fi
    await sleep "$pause"
  done
}

pre_stop() {
  true >"$leaving"
  # The kubelet discards a hook's output, so it goes to the container's. With shareProcessNamespace that is not PID 1's.
  pid=
  [ -r "$idle_pid" ] && read -r pid <"$idle_pid"
  if [ -n "$pid" ] && true 2>/dev/null >>"/proc/$pid/fd/1"; then exec >>"/proc/$pid/fd/1" 2>&1; fi
  (become_node pre-stop)
  exit 0
}

case "$#:${1-}" in
  1:idle) idle ;;
  1:init) become_node init ;;
  1:gateway) become_node gateway ;;
  1:pre-stop) pre_stop ;;
  # The node agent reads init's request from this command line. It lasts until init, which holds its input, has ended.
  2:request-rules) read -r _ ;;
  *)
    echo 'usage: consul-injector-pod idle | init | pre-stop' >&2
    exit 2
    ;;
esac
