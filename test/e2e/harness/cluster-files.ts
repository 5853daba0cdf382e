import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { copyFile, mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { createAuthority } from '../../support/authority.ts';
import { API_SERVER, API_SERVICE_IP, FIRST_NODE, NODE_IP, type NodeAddresses, PAUSE_IMAGE } from './addresses.ts';

const OUTSIDE_DNS_PORT = 5353;
/** Stands for the internet's DNS, to which the cluster's forwards. It knows one name, and denies that others exist. */
export const OUTSIDE_DNS = { server: `${NODE_IP}:${OUTSIDE_DNS_PORT}`, name: 'www.outside.test', address: NODE_IP };

/** A node's files and disk. The first node's folder is the cluster's. */
export const nodeFolder = (clusterFolder: string, node: string) =>
  node === FIRST_NODE.name ? clusterFolder : `${clusterFolder}-${node}`;

/** Writes the credentials and configuration that the programs of supervisor.ts read on the first node. */
export async function writeClusterFiles(folder: string) {
  await writeFiles(folder, {
    ...(await credentials()),
    ...nodeConfiguration(folder, FIRST_NODE),
    ...dnsConfiguration(folder),
  });
}

/** Writes what they read on a further node. */
export async function writeNodeFiles(clusterFolder: string, node: NodeAddresses) {
  const folder = nodeFolder(clusterFolder, node.name);
  await mkdir(folder, { mode: 0o700 });
  await writeFiles(folder, nodeConfiguration(folder, node));
  await copyFile(join(clusterFolder, 'kubeconfig'), join(folder, 'kubeconfig'));
}

async function writeFiles(folder: string, files: Record<string, unknown>) {
  for (const [name, content] of Object.entries(files)) {
    await mkdir(dirname(join(folder, name)), { recursive: true });
    await writeFile(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content), {
      mode: 0o600,
    });
  }
}

async function credentials() {
  const { caPem, issue } = await createAuthority();
  const { cert, key } = await issue([
    NODE_IP,
    API_SERVICE_IP,
    'kubernetes.default.svc',
    'kubernetes.default.svc.cluster.local',
  ]);
  const token = randomUUID();
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  return {
    'ca.crt': caPem,
    'api-server.crt': cert,
    'api-server.key': key,
    'accounts.key': privateKey.export({ type: 'pkcs1', format: 'pem' }),
    'users.csv': `${token},admin,admin,system:masters\n`,
    kubeconfig: {
      apiVersion: 'v1',
      kind: 'Config',
      clusters: [{ name: 'e2e', cluster: { server: API_SERVER, 'certificate-authority-data': btoa(caPem) } }],
      users: [{ name: 'admin', user: { token } }],
      contexts: [{ name: 'e2e', context: { cluster: 'e2e', user: 'admin' } }],
      'current-context': 'e2e',
    },
  };
}

function nodeConfiguration(folder: string, { podCidr, podCidrV6 }: NodeAddresses) {
  const ipam = { type: 'host-local', ranges: [[{ subnet: podCidr }], [{ subnet: podCidrV6 }]] };
  return {
    'cni/pods.conflist': {
      cniVersion: '1.0.0',
      name: 'pods',
      plugins: [
        { type: 'bridge', bridge: 'pods', isDefaultGateway: true, hairpinMode: true, ipam },
        { type: 'portmap', capabilities: { portMappings: true } },
      ],
    },
    'containerd.toml': `version = 2
root = ${JSON.stringify(join(folder, 'containerd'))}
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${PAUSE_IMAGE}"
disable_apparmor = true
# Lowering an OOM score takes CAP_SYS_RESOURCE, which root lacks in many CI sandboxes.
restrict_oom_score_adj = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = ${JSON.stringify(join(folder, 'cni'))} }
`,
    'kubelet.json': {
      apiVersion: 'kubelet.config.k8s.io/v1beta1',
      kind: 'KubeletConfiguration',
      clusterDNS: [NODE_IP],
      clusterDomain: 'cluster.local',
      resolvConf: '',
      // Nothing outside the namespace can reach the kubelet.
      authentication: { anonymous: { enabled: true }, webhook: { enabled: false } },
      authorization: { mode: 'AlwaysAllow' },
      // Each container still gets a cgroup with its limits.
      cgroupsPerQOS: false,
      enforceNodeAllocatable: [],
      // The machine is not the kubelet's to manage: it may have swap or a full disk, and refuse OOM scores.
      failSwapOn: false,
      oomScoreAdj: 0,
      featureGates: {
        KubeletInUserNamespace: true,
        // With no cgroups for pods, the kubelet panics when it takes a container to need resizing, which it may unasked.
        InPlacePodVerticalScaling: false,
      },
      imageGCHighThresholdPercent: 100,
      evictionHard: { 'nodefs.available': '0%', 'imagefs.available': '0%' },
      localStorageCapacityIsolation: false,
      // Tests start dozens of pods at once.
      eventRecordQPS: 0,
      kubeAPIQPS: 200,
      kubeAPIBurst: 400,
    },
  };
}

function dnsConfiguration(folder: string) {
  return {
    Corefile: `.:53 {
  bind ${NODE_IP}
  kubernetes cluster.local {
    kubeconfig ${join(folder, 'kubeconfig')} e2e
  }
  forward . ${OUTSIDE_DNS.server}
}
.:${OUTSIDE_DNS_PORT} {
  bind ${NODE_IP}
  template IN A ${OUTSIDE_DNS.name} {
    answer "{{ .Name }} 0 IN A ${OUTSIDE_DNS.address}"
  }
  template IN ANY ${OUTSIDE_DNS.name} {
    rcode NOERROR
  }
  template ANY ANY . {
    rcode NXDOMAIN
  }
}
`,
  };
}
