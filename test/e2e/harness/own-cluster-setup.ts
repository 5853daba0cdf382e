import type { TestProject } from 'vitest/node';
import { buildInjectorImage } from './injector-image.ts';
import { installClusterPrograms, installDebianPackages, requireRoot } from './prerequisites.ts';

declare module 'vitest' {
  interface ProvidedContext {
    injectorImageId: string;
  }
}

/** Prepares, once, what the files that start their own cluster need. */
export default async function setup(project: TestProject) {
  requireRoot();
  await Promise.all([installClusterPrograms(), installDebianPackages()]);
  project.provide('injectorImageId', await buildInjectorImage());
}
