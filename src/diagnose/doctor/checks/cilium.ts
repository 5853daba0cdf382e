import { CONFIG_MAPS } from '../../../kube/resources.ts';
import { requireDataplane } from '../applicability.ts';
import { type Check, info, NotApplicable, warning } from '../check.ts';

/** Replacing kube-proxy turns the socket load balancer on, whatever its own key says. Old releases write `strict`. */
function balancesInPods(config: Record<string, string>): boolean {
  const isOn = ['true', 'strict'].includes(config['kube-proxy-replacement'] ?? '') || config['bpf-lb-sock'] === 'true';
  return isOn && config['bpf-lb-sock-hostns-only'] !== 'true';
}

export const cilium: Check = {
  id: 'cilium',
  title: "Cilium leaves a Service's address for the proxy to see",
  async *run(installation, signal) {
    requireDataplane(installation);
    const config = await installation.kube.get(
      CONFIG_MAPS,
      { namespace: 'kube-system', name: 'cilium-config' },
      signal,
    );
    if (!config) throw new NotApplicable('kube-system has no ConfigMap cilium-config');
    if (!balancesInPods(config.data ?? {})) return;
    yield (installation.settings.defaults.transparentProxy ? warning : info)(
      "Cilium's socket load balancer replaces a Service's address inside pods, so calls by Service name miss their upstream under transparent proxy, and names in Consul's domain do not resolve",
      "Set Cilium's Helm value socketLB.hostNamespaceOnly=true, and restart its agents.",
    );
  },
};
