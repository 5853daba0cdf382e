import { OWN_POD_LABEL } from '../../mesh/keys.ts';
import { shellWord } from '../../runtime/shell-word.ts';
import type { ServerSettings } from './server-settings.ts';
import { adoptedObjects, type TheirServers } from './their-servers.ts';

export interface Step {
  what: string;
  /** For a POSIX shell, in a checkout of this project. */
  commands: string[];
}

/** All that running servers need, and the Services whose addresses others have noted. */
const KINDS =
  'statefulset,service,ingress,configmap,serviceaccount,pdb,role,rolebinding,clusterrole,clusterrolebinding';

/** consul-k8s's Jobs make these outside Helm, so they have no label of the release. */
function secretsToSave({ prefix }: TheirServers, { secrets, config }: ServerSettings): string[] {
  const bootstrapToken = `${prefix}-bootstrap-acl-token`;
  return [
    ...secrets,
    ...(secrets.includes(`${prefix}-ca-cert`) ? [`${prefix}-ca-key`] : []),
    ...(config.get('acl.enabled') && !secrets.includes(bootstrapToken) ? [bootstrapToken] : []),
  ];
}

/** The values that differ between the charts' defaults, or that adoption depends on. */
function matchingValues({ prefix, release, app, pods }: TheirServers, { image, config }: ServerSettings): string {
  const texts = [`global.name=${prefix}`, `global.releaseLabel=${release}`, `global.image=${image}`];
  if (app !== 'consul') texts.push(`nameOverride=${app}`);
  const others = ['server.enabled=true', `server.replicas=${pods.length}`, `server.updatePartition=${pods.length}`];
  if (config.get('acl.enabled')) others.push('acls.init.serverTokens=true');
  return `--set-string ${shellWord(texts.join(','))} --set ${others.join(',')}`;
}

function saveStep(theirs: TheirServers, settings: ServerSettings): Step {
  const { namespace, release } = theirs;
  const secrets = secretsToSave(theirs, settings).join(' ');
  return {
    what: 'save the data, the Secrets and the values',
    commands: [
      `consul-injector snapshot save before-adoption.snap -n ${namespace}`,
      ...(secrets
        ? [
            `(umask 077; kubectl -n ${namespace} get secret ${secrets} --ignore-not-found -o yaml > consul-secrets.yaml)`,
          ]
        : []),
      `helm get values ${release} -n ${namespace} -o yaml | awk '/^[^ ]/ {keep = /^(global|server|client|ui|dns):/} keep' > servers.yaml`,
    ],
  };
}

export const STEP_NAMES = ['save', 'release', 'adopt', 'compare', 'roll', 'uninstall'] as const;
export type StepName = (typeof STEP_NAMES)[number];

/** The steps by which the Helm release `ours` takes the servers over. docs/tasks/migrating.md explains each. */
export function adoptionSteps(theirs: TheirServers, settings: ServerSettings, ours: string): Record<StepName, Step> {
  const { namespace, name, release } = theirs;
  const kubectl = `kubectl -n ${namespace}`;
  const theirRelease = `${release} -n ${namespace}`;
  // Each step sets these itself, so that it also works in a new shell.
  const variables = [`kinds=${KINDS}`, `objects='${adoptedObjects(theirs)}'`];
  const annotate = `${kubectl} annotate $kinds -l "$objects"`;
  const upgradeOurs = `helm upgrade ${ours} manifests/chart -n ${namespace} --reuse-values`;
  return {
    save: saveStep(theirs, settings),
    release: {
      what: 'have consul-k8s let go of the servers, which go on running',
      commands: [
        ...variables,
        `${annotate} helm.sh/resource-policy=keep --overwrite`,
        `version=$(helm get metadata ${theirRelease} | awk '/^VERSION:/ {print $2}')`,
        `helm upgrade ${release} hashicorp/consul -n ${namespace} --version "$version" --reuse-values --no-hooks --set server.enabled=false,client.enabled=false,ui.enabled=false,dns.enabled=false`,
      ],
    },
    adopt: {
      what: 'give the running pods to this chart, which restarts none yet',
      commands: [
        ...variables,
        `${annotate} meta.helm.sh/release-name=${ours} --overwrite`,
        `adopt() { ${upgradeOurs} -f servers.yaml ${matchingValues(theirs, settings)} "$@"; }`,
        'adopt --dry-run=client > /dev/null',
        `${kubectl} delete statefulset ${name} --cascade=orphan --ignore-not-found`,
        'adopt',
      ],
    },
    compare: {
      what: 'check that the new pods will match the running ones',
      commands: [`consul-injector doctor -n ${namespace} --check adoption --check server-votes`],
    },
    roll: {
      what: 'replace the servers one at a time, each once the last one votes',
      commands: [
        `${upgradeOurs} --set server.updatePartition=0`,
        `${kubectl} rollout status statefulset ${name} --timeout 15m`,
      ],
    },
    uninstall: {
      what: 'uninstall consul-k8s, and delete what only its pods used',
      commands: [
        ...variables,
        `helm uninstall ${theirRelease} --no-hooks`,
        `${kubectl} delete $kinds -l "$objects"',!${OWN_POD_LABEL}'`,
        `${annotate} helm.sh/resource-policy-`,
      ],
    },
  };
}
