import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect } from 'vitest';

/** The code blocks in one language, of a whole page or of the section under `heading`. */
export async function blocksOf(language: string, page: string, heading = '') {
  const sections = (await readFile(join('docs', page), 'utf8')).split(/^#+ /m);
  const text = sections.filter((section) => section.startsWith(heading)).join('');
  const blocks = [...text.matchAll(new RegExp(`^ *\`\`\`${language}\\n(.*?)^ *\`\`\`$`, 'gms'))];
  expect(blocks, `${page} has no ${language} under "${heading}"`).not.toEqual([]);
  return blocks.map(([, block]) => block);
}
