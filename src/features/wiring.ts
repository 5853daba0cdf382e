import type { Flags } from '../cli/command.ts';
import type { Permission } from '../diagnose/doctor/access-review.ts';
import { type Check, NotApplicable } from '../diagnose/doctor/check.ts';
import { checksWith } from '../diagnose/doctor/checks.ts';
import { requireSettings } from '../diagnose/installation.ts';
import {
  type ClusterParts,
  type Feature,
  type FeatureFlags,
  type MeshParts,
  SHARED_FLAGS,
  type StartedFeature,
} from './feature.ts';
import { FEATURES } from './index.ts';

/** Each feature's flags are typed in its own folder. Here they are only passed on. */
const ALL = FEATURES as readonly unknown[] as readonly Feature[];

type FlagsOfAll<List> = List extends readonly [{ flags: infer F }, ...infer Rest] ? F & FlagsOfAll<Rest> : unknown;
type AnyFlags = FeatureFlags<Flags>;

export const FEATURE_FLAGS: FlagsOfAll<typeof FEATURES> & typeof SHARED_FLAGS = Object.assign(
  {},
  ...ALL.map(({ flags }) => flags),
  SHARED_FLAGS,
);

export const FEATURE_ACL_RULES = ALL.map(({ aclRules }) => aclRules ?? '').join('');

function featuresOn(flags: AnyFlags): Feature[] {
  return ALL.filter((feature) => (flags.injection || !feature.startInMesh) && feature.isOn(flags));
}

/** Which features these flags turn on, and the permissions in Kubernetes that those need. */
export function describeFeatures(flags: AnyFlags, namespace: string): { names: string[]; permissions: Permission[] } {
  const features = featuresOn(flags);
  return {
    names: features.map(({ name }) => name),
    permissions: features.flatMap((feature) => feature.permissions?.(flags, namespace) ?? []),
  };
}

function skippedWhileOff({ name }: Feature, check: Check): Check {
  return {
    ...check,
    run(installation, signal) {
      if (installation.features.names.includes(name)) return check.run(installation, signal);
      requireSettings(installation);
      throw new NotApplicable(`${name} ${name.endsWith('s') ? 'are' : 'is'} turned off`);
    },
  };
}

/** All of doctor's checks, in the order in which they run. */
export const CHECKS = checksWith(
  ALL.flatMap((feature) => (feature.checks ?? []).map((check) => skippedWhileOff(feature, check))),
);

/** Starts the features that are on, and gathers what they give `serve` to run. */
export function startFeatures(flags: AnyFlags, parts: ClusterParts | MeshParts): Required<StartedFeature> {
  const started = featuresOn(flags).map((feature): StartedFeature => {
    const given = feature.start?.(flags, parts) ?? ('mesh' in parts ? feature.startInMesh?.(flags, parts) : undefined);
    const isPaused = flags.pauseController && !feature.onlyReads;
    return { ...given, ...(isPaused && { leaderControllers: [], replicaControllers: [] }) };
  });
  if (flags.pauseController) parts.logger.warn({}, 'the controller is paused: pods are neither registered nor removed');
  return {
    routes: Object.fromEntries(started.flatMap(({ routes }) => Object.entries(routes ?? {}))),
    leaderControllers: started.flatMap(({ leaderControllers }) => leaderControllers ?? []),
    replicaControllers: started.flatMap(({ replicaControllers }) => replicaControllers ?? []),
    async run(signal) {
      await Promise.all(started.map(async (feature) => feature.run?.(signal)));
    },
  };
}
