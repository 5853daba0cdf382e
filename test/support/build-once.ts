import { buildBundles } from '../../scripts/bundles.ts';

/** Tests run the bundles that users get, so they are built first. */
export default async function setup() {
  await buildBundles();
}
