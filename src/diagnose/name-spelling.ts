import { type ConsulNamespaces, namespacedNameOf, writtenNameOf } from '../mesh/namespaces/names.ts';

/** A name as a resource writes it. It has a namespace only with namespaces on. */
export interface WrittenName {
  name: string;
  namespace?: string;
}

/** Turns names in Consul into those that users write. With flat names the two are the same. */
export class NameSpelling {
  readonly namespaces: ConsulNamespaces | undefined;

  constructor(namespaces: ConsulNamespaces | undefined) {
    this.namespaces = namespaces;
  }

  split(consulName: string): WrittenName {
    return this.namespaces && consulName !== '*' ? namespacedNameOf(consulName, this.namespaces) : { name: consulName };
  }

  /** As a pod of any namespace lists it among its upstreams, such as `api.prod`. */
  of(consulName: string): string {
    const { name, namespace } = this.split(consulName);
    return namespace ? `${name}.${namespace}` : name;
  }

  /** The resource that is about the name, such as `prod/api`. */
  resourceOf(consulName: string): string {
    const { name, namespace } = this.split(consulName);
    return namespace ? `${namespace}/${name}` : name;
  }

  /** For a listing of one namespace's names, which leaves that namespace out. */
  within(namespace: string, consulName: string): string {
    return writtenNameOf(consulName, namespace, this.namespaces);
  }
}
