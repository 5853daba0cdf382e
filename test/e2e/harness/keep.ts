// Keeps a cluster up for debugging, until this process ends: npx tsx test/e2e/harness/keep.ts
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { CACHE_DIR } from '../../support/programs.ts';
import { openCluster } from './cluster.ts';
import { prepareMeshCluster } from './mesh-cluster.ts';

const { folder } = await prepareMeshCluster();
const quoted = (word: string) => `'${word.replaceAll("'", `'\\''`)}'`;
const command = openCluster(folder).onNode([`PATH=${process.env.PATH}:${join(CACHE_DIR, 'bin')}`]);
await writeFile(join(folder, 'on-node'), `#!/bin/sh\nexec ${command.map(quoted).join(' ')} "$@"\n`, { mode: 0o700 });

console.log(`The cluster is up until you end this process (${process.pid}).
  Run tests against it:  E2E_CLUSTER=${folder} npm run test:e2e -- FILE
  Look around:           ${folder}/on-node kubectl get pods --all-namespaces
  Its programs' logs:    ${folder}/*.log`);
