import { writeFile } from 'node:fs/promises';
import { awaitToken, makePodKey, writeAgentFiles } from '../../acl/client-agents/agent-files.ts';
import { parseObjectName, parseText } from '../../mesh/values/scalars.ts';
import { systemClock as clock } from '../../runtime/clock.ts';
import { UsageError } from '../../runtime/errors.ts';
import { withTimeLimit } from '../../runtime/time-limit.ts';
import { defineCommand } from '../command.ts';
import { defaulted, duration, optional, toggle } from '../flags/flag.ts';

export const clientInit = defineCommand({
  name: 'client-init',
  summary: "Write a client agent's own configuration, in its pod",
  flags: {
    directory: defaulted('DIR', parseText, '/consul', "Where the pod's volumes are mounted"),
    publicKeyFile: optional(
      'FILE',
      parseText,
      'Only make the key that receives the token, and write its public half here',
    ),
    nodeName: optional('NAME', parseObjectName, "The pod's node"),
    podName: optional('NAME', parseObjectName, "The pod's name"),
    podIp: optional('IP', parseText, "The pod's address"),
    hostIp: optional('IP', parseText, "The node's address"),
    servesDns: toggle("Answer DNS queries with the agent's token. It needs Consul 1.17 or later"),
    timeout: duration('2m', 'How long to wait for the token'),
  },
  async run({ directory, publicKeyFile, nodeName, podName, podIp, hostIp, servesDns, timeout }, { signal }) {
    if (publicKeyFile) {
      await writeFile(publicKeyFile, await makePodKey(directory));
      return 0;
    }
    if (!nodeName || !podName || !podIp || !hostIp) {
      throw new UsageError('give --node-name, --pod-name, --pod-ip and --host-ip, or else --public-key-file');
    }
    const token = await withTimeLimit(timeout, signal, (limit) => awaitToken(directory, clock, limit));
    await writeAgentFiles({ directory, nodeName, podName, podIp, hostIp, servesDns }, token);
    return 0;
  },
});
