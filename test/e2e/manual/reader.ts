// A reader who follows the docs in a shell, block by block.
import { mkdir, readFile, symlink, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { expect } from 'vitest';
import { buildBundles } from '../../../scripts/bundles.ts';
import { eventually } from '../../support/eventually.ts';
import { programPath } from '../../support/programs.ts';
import type { Cluster } from '../harness/cluster.ts';
import { injectorValues } from '../harness/installation.ts';

/** For a change to reach the proxies, on a busy machine. */
const UNTIL_SHOWN = { timeout: 120_000, interval: 1000 };

/** The harness has built and loaded the image, and built the command. */
const BUILD_STEPS = /^(npm|docker|kind) .*\n/gm;

/** A line of output as a page shows it, where `…` stands for any text. */
function patternOf(line: string) {
  const parts = line.trim().split('…');
  const escaped = parts.map((part) => part.trim().replace(/[^\w\s]/g, '\\$&'));
  return new RegExp(`^\\s*${escaped.join('.*')}\\s*$`, 'm');
}

/** The reader's folder has `manifests`, as a checkout does. Its `helm` adds this cluster's images, and small requests. */
export async function openReader(cluster: Cluster, image: object, consulImage: object) {
  const home = join(cluster.folder, 'reader');
  const bin = join(home, 'bin');
  await mkdir(bin, { recursive: true });
  await buildBundles();
  await symlink(resolve('manifests'), join(home, 'manifests'));
  await symlink(resolve('dist/consul-injector.js'), join(bin, 'consul-injector'));
  await symlink(programPath('kubectl'), join(bin, 'kubectl'));
  const values = { ...injectorValues(image), ...consulImage };
  await writeFile(join(bin, 'values.json'), JSON.stringify(values));
  const helm = `#!/bin/sh\nexec '${programPath('helm')}' "$@" --values '${bin}/values.json'\n`;
  await writeFile(join(bin, 'helm'), helm, { mode: 0o755 });

  /** Gives both output streams. It fails if any command does. */
  const shell = (script: string) =>
    cluster.run([`PATH=${bin}:${process.env.PATH}`, 'bash', '-ec', `cd "$0"; exec 2>&1\n${script}`, home]);

  /** Repeats a command until it prints these lines, among others. */
  const untilShown = (command: string, ...lines: string[]) =>
    eventually(async () => {
      const output = await shell(`set +e; ${command}\ntrue`);
      const missing = lines.filter((line) => !patternOf(line).test(output));
      expect(missing, `${command}\n${output}`).toEqual([]);
      return output;
    }, UNTIL_SHOWN);

  /**
   * Saves each `yaml` block under the name in its first line, runs each `sh` block once, and checks what each `console`
   * block shows. `part` picks some of the page. Gives all that was printed.
   */
  async function follow(page: string, part = (text: string) => text) {
    const text = part(await readFile(page, 'utf8'));
    const blocks = [...text.matchAll(/^```(\w+)\n(.*?)^```$/gms)];
    expect(blocks).not.toEqual([]);
    let printed = '';
    for (const [, language, block] of blocks) {
      if (language === 'yaml') await writeFile(join(home, /^# (\S+)\n/.exec(block)[1]), block);
      else if (language === 'sh') printed += await shell(block.replace(BUILD_STEPS, ''));
      else {
        for (const step of block.split(/^\$ /m).slice(1)) {
          const [command, ...lines] = step.trimEnd().split('\n');
          printed += await (lines.length > 0 ? untilShown(command, ...lines) : shell(command));
        }
      }
    }
    console.log(`${page} printed:\n${printed}`);
    return printed;
  }

  return { shell, untilShown, follow };
}
