#!/bin/sh
# The commands that run in an injected pod.

# The paths, variables and port are those of mesh/pods/contract.ts and volume/pod-volume.ts. Only tests set a root.
data=${CONSUL_INJECTOR_POD_ROOT-}/consul/connect-inject
state=$data/state
run=$data/run
leaving=$data/leaving

# Another webhook may have set these for the app, to load an agent that our image does not have.
unset NODE_OPTIONS PERL5OPT PERL5LIB PERL_UNICODE

become_node() {
  program=$(readlink -f "$0")
  command=$1
  shift
  exec node --max-semi-space-size=1 --v8-pool-size=1 "$@" "${program%/*}/pod.cjs" "$command"
}

# A dataplane exits if its config file is missing, but waits if that is a named pipe. The kubelet starts it right after
# this container, so the pipes are made first, and here, since Node takes longer to start and cannot make one.
make_pipes() {
  mkdir -p -m 777 "$state"
  index=0
  while [ "$index" -lt "$1" ]; do
    [ -p "$state/dataplane-$index.json" ] || mkfifo -m 644 "$state/dataplane-$index.json"
    index=$((index + 1))
  done
}

# Runs the given command in this shell's place, with the probe relay's port already listening. The shell then holds the
# socket while a crashed process is replaced, so the kubelet's probes wait for the new one and are not refused.
# A shell cannot open a socket, and every Debian has Perl. If the port is taken, the resident process says so.
exec_with_probe_socket() {
  PERL_BADLANG=0 exec perl -MSocket=:all -e '
    $^F = 255; # Descriptors up to this number stay open across exec.
    my ($port, $socket, $address) = (20700);
    if (socket($socket, AF_INET6, SOCK_STREAM, 0)) {
      setsockopt($socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
      $address = pack_sockaddr_in6($port, IN6ADDR_ANY);
    } else {
      socket($socket, AF_INET, SOCK_STREAM, 0);
      $address = pack_sockaddr_in($port, INADDR_ANY);
    }
    setsockopt($socket, SOL_SOCKET, SO_REUSEADDR, 1);
    my $listens = bind($socket, $address) && listen($socket, SOMAXCONN);
    $ENV{CONSUL_INJECTOR_PROBE_SOCKET} = $listens ? fileno($socket) : "";
    exec @ARGV;
  ' "$@"
}

# A shell runs a trap during `wait`, but not during a foreground command.
await() {
  "$@" &
  wait $!
}

# Keeps the resident process running. If the container ended with it, the kubelet's back-off would leave the app without
# DNS and fail its probes.
idle() {
  trap 'kill $! 2>/dev/null; wait; exit 0' TERM INT
  make_pipes "$1"
  if [ -n "${CONSUL_INJECTOR_PROBE_RELAY-}" ] && [ -z "${CONSUL_INJECTOR_PROBE_SOCKET+tried}" ]; then
    exec_with_probe_socket "$0" idle "$1"
  fi
  # After a sandbox restart, the volume still has what the hook and the process before it left.
  rm -rf "$leaving" "$run"
  mkdir -m 777 "$run"
  # Each thread's own heap, and the optimising compilers, would take memory in every pod.
  export MALLOC_ARENA_MAX=1 UV_THREADPOOL_SIZE=1
  last_crash=0
  while true; do
    await become_node lifecycle --expose-gc --no-opt --no-maglev --no-sparkplug
    echo "{\"level\":\"error\",\"status\":$?,\"msg\":\"the resident process ended; starting it again\"}"
    rm -f "$run/pid"
    # The process is replaced at once, unless it also crashed just before. One that cannot start must not spin.
    [ $(($(date +%s) - last_crash)) -gt 2 ] || await sleep 1
    last_crash=$(date +%s)
  done
}

# Asks the resident process to do the hook's work, and waits for it. The request is a file, so it survives a crash.
pre_stop() {
  true >"$leaving"
  request=$run/hook-$$
  true >"$request"
  { read -r pid <"$run/pid" && kill -USR2 "$pid"; } 2>/dev/null
  while [ -e "$request" ]; do sleep 0.1; done
  exit 0
}

case "$#:${1-}" in
  1:idle) idle 0 ;;
  # The argument is the number of dataplanes.
  2:idle) idle "$2" ;;
  1:init) become_node init ;;
  1:gateway) become_node gateway ;;
  1:pre-stop) pre_stop ;;
  # The node agent reads init's request from this command line. It lasts until init, which holds its input, has ended.
  2:request-rules) read -r _ ;;
  *)
    echo 'usage: consul-injector-pod idle [DATAPLANES] | init | pre-stop' >&2
    exit 2
    ;;
esac
