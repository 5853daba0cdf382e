import { aclInit } from './acl-init.ts';
import { clientInit } from './client-init.ts';
import { clientTokens } from './client-tokens.ts';
import type { Command } from '../command.ts';
import { doctor } from './doctor.ts';
import { edges } from './edges.ts';
import { explain } from './explain.ts';
import { exportEntries } from './export.ts';
import { inject } from './inject.ts';
import { keepSecrets } from './keep-secrets.ts';
import { nodeAgent } from './node-agent.ts';
import { rotate } from './rotate.ts';
import { serve } from './serve.ts';
import { snapshot } from './snapshot.ts';
import { snapshotAgent } from './snapshot-agent.ts';
import { status } from './status.ts';
import { sweep } from './sweep.ts';
import { trace } from './trace.ts';
import { uninject } from './uninject.ts';

export const COMMANDS: Command[] = [
  serve,
  nodeAgent,
  keepSecrets,
  inject,
  uninject,
  explain,
  aclInit,
  rotate,
  clientInit,
  clientTokens,
  doctor,
  status,
  trace,
  edges,
  sweep,
  exportEntries,
  snapshot,
  snapshotAgent,
];
