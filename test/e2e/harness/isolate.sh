#!/usr/bin/env bash
# Usage: isolate.sh FOLDER NODE_NAME NODE_IP COMMAND...
# Runs COMMAND in network, mount, PID and cgroup namespaces of its own, with no route out. When COMMAND ends, the
# kernel kills all that it started, and FOLDER and the containers' cgroups are removed.
set -euo pipefail

folder=$1 node_name=$2 node_ip=$3
shift 3
run=$(basename "$folder")
controllers=(blkio cpu cpuacct cpuset devices freezer memory pids)

has_cgroup_v1() { [[ ! -e /sys/fs/cgroup/cgroup.controllers ]]; }

# The run's cgroups lie beneath the caller's, so the caller's limits hold for the cluster too.
make_cgroups() {
  local controller parent
  for controller in "${controllers[@]}"; do
    parent=/sys/fs/cgroup/$controller$(grep -E "[:,]$controller[,:]" /proc/self/cgroup | cut -d: -f3)
    mkdir -p "$parent/$run"
    cgroups+=("$parent/$run")
    case $controller in
      cpuset) cp "$parent"/cpuset.{cpus,mems} "$parent/$run" ;;
      # By default the whole node would weigh as much as one process beside it.
      cpu) echo 8192 >"$parent/$run/cpu.shares" ;;
    esac
  done
}

clean_up() {
  if ((${#cgroups[@]})); then find "${cgroups[@]}" -depth -type d -delete || true; fi
  rm -rf --one-file-system "$folder"
}

outside() {
  cgroups=()
  trap clean_up EXIT
  local namespaces=(--net --mount --pid --uts --ipc)
  if has_cgroup_v1; then
    make_cgroups
    namespaces+=(--cgroup)
  fi
  (
    for cgroup in "${cgroups[@]}"; do echo $BASHPID >"$cgroup/cgroup.procs"; done
    ISOLATED=1 exec unshare "${namespaces[@]}" --kill-child bash "$0" "$folder" "$node_name" "$node_ip" "$@"
  )
}

set_up_mounts() {
  # Until /proc is mounted anew, it tells this process's number outside, by which others enter the namespaces.
  local pid
  read -r pid _ </proc/self/stat
  echo "$pid" >"$folder/pid"
  mount -t proc proc /proc
  mount --make-rshared /
  local path
  for path in /run /var/log /var/lib/cni /var/lib/kubelet /opt/containerd; do
    mkdir -p $path
    mount -t tmpfs tmpfs $path
  done
  if has_cgroup_v1; then
    # Mounted again, each hierarchy has the run's cgroup as its root.
    umount --recursive /sys/fs/cgroup
    mount -t tmpfs tmpfs /sys/fs/cgroup
    local controller mounted_with
    for controller in "${controllers[@]}"; do
      mounted_with=$(grep -E "[:,]$controller[,:]" /proc/self/cgroup | cut -d: -f2)
      mount --mkdir -t cgroup -o "$mounted_with" cgroup "/sys/fs/cgroup/$controller"
    done
    # As on a real node, the containers together outweigh any one daemon.
    mkdir /sys/fs/cgroup/cpu/k8s.io
    echo 8192 >/sys/fs/cgroup/cpu/k8s.io/cpu.shares
  fi
  # The kubelet insists on setting these, which no namespace confines. It gets plain files to write to.
  local copy
  for path in /proc/sys/{vm/{overcommit_memory,panic_on_oom},kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}}; do
    copy=$(mktemp -p /run)
    cat $path >"$copy"
    mount --bind "$copy" $path
  done
}

set_up_network() {
  hostname "$node_name"
  # The default route leads to a bridge whose only ports are to the cluster's other nodes. Without one, the node could
  # not reach Service addresses. A bridge with no MAC address of its own would change it as ports come and go.
  ip -batch - <<END
link set lo up
link add nodes address $(printf '02:00:00:00:00:%02x' "${node_ip##*.}") up type bridge
address add $node_ip/24 dev nodes
route add default dev nodes
END
  echo 1 >/proc/sys/net/ipv4/ip_forward
  echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
}

if [[ -z ${ISOLATED:-} ]]; then
  outside "$@"
else
  set_up_mounts
  set_up_network
  # This shell stays as process 1, to reap the orphans that container shims leave.
  "$@"
  exit
fi
