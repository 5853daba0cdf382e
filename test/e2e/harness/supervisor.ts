// Runs inside the namespaces of isolate.sh. It starts one node's programs, and ends, taking them along, when its
// input closes or one of them exits.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, openSync, readFileSync, writeFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { connect } from 'node:net';
import { eventually } from '../../support/eventually.ts';
import { type Program, programPath } from '../../support/programs.ts';
import { bodyOf, rawRequest } from '../../support/raw-request.ts';
import { API_SERVER, FIRST_NODE, NODE_IP, NODES, nodeNamed, POD_CIDR, SERVICE_CIDR } from './addresses.ts';
import { run } from './command.ts';
import { serveTunnel } from './tunnel.ts';

const [folder, nodeName, nodeGracePeriod] = process.argv.slice(2);
const node = nodeNamed(nodeName);
const patience = { timeout: 180_000 };

function start(name: Program | 'containerd', ...args: string[]) {
  const log = openSync(`${name}.log`, 'a');
  const program = name === 'containerd' ? name : programPath(name);
  // Containers are short of CPU, not of memory, so these programs collect garbage less often.
  const env = { PATH: `${process.env.PATH}:/usr/sbin:/sbin`, GOGC: '300' };
  spawn(program, args, { env, stdio: ['ignore', log, log] }).on('exit', (status, signal) => {
    console.error(`${name} ended (${status ?? signal}):\n${readFileSync(`${name}.log`, 'utf8').slice(-4000)}`);
    process.exit(1);
  });
}

async function startControlPlane() {
  await serveTunnel(folder);
  start('etcd', '--data-dir=/run/etcd', '--unsafe-no-fsync', '--log-level=warn');
  start(
    'kube-apiserver',
    '--etcd-servers=http://127.0.0.1:2379',
    `--advertise-address=${NODE_IP}`,
    `--service-cluster-ip-range=${SERVICE_CIDR}`,
    '--tls-cert-file=api-server.crt',
    '--tls-private-key-file=api-server.key',
    '--token-auth-file=users.csv',
    '--authorization-mode=RBAC',
    '--service-account-issuer=https://kubernetes.default.svc',
    '--service-account-key-file=accounts.key',
    '--service-account-signing-key-file=accounts.key',
    '--kubelet-preferred-address-types=InternalIP',
    '--allow-privileged',
  );
  const agent = new Agent({ ca: readFileSync('ca.crt') });
  const headers = { authorization: `Bearer ${readFileSync('users.csv', 'utf8').split(',')[0]}` };
  await eventually(() => bodyOf('/readyz', rawRequest('GET', `${API_SERVER}/readyz`, { agent, headers })), patience);

  const alone = ['--kubeconfig=kubeconfig', '--leader-elect=false', '--secure-port=0', '--kube-api-qps=200'];
  start('kube-scheduler', ...alone);
  start(
    'kube-controller-manager',
    ...alone,
    '--kube-api-burst=400',
    '--root-ca-file=ca.crt',
    '--service-account-private-key-file=accounts.key',
    '--flex-volume-plugin-dir=/run/flex',
    `--node-monitor-grace-period=${nodeGracePeriod}`,
  );
  start('coredns', '-conf=Corefile');
}

async function reachApiServer() {
  const socket = connect(Number(new URL(API_SERVER).port), NODE_IP);
  await once(socket, 'connect');
  socket.destroy();
}

process.stdin.on('close', () => process.exit(0)).resume();
process.chdir(folder);
for (const { ip, podCidr } of NODES.filter((other) => other !== node)) {
  await run(['ip', 'route', 'add', podCidr, 'via', ip]);
}
start('containerd', '--config=containerd.toml');
if (node === FIRST_NODE) await startControlPlane();
// The kubelet and kube-proxy would wait for the API server themselves, but ever longer between their tries.
else await eventually(reachApiServer, patience);
await eventually(() => {
  if (!existsSync('/run/containerd/containerd.sock')) throw new Error('containerd is not listening');
}, patience);
start(
  'kubelet',
  '--kubeconfig=kubeconfig',
  '--config=kubelet.json',
  `--node-ip=${node.ip}`,
  '--volume-plugin-dir=/run/flex',
);
start(
  'kube-proxy',
  '--kubeconfig=kubeconfig',
  `--cluster-cidr=${POD_CIDR}`,
  '--iptables-min-sync-period=0s',
  // Zeroes keep it from changing settings of the whole machine.
  '--oom-score-adj=0',
  '--conntrack-max-per-core=0',
  '--conntrack-tcp-timeout-established=0',
  '--conntrack-tcp-timeout-close-wait=0',
);
writeFileSync('started', '');
