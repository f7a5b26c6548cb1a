// The entry point for programs written for upstream 0.11. It is the root entry with other defaults.
//
// The build leaves `./index.js` outside this file's bundle, so that both entries share one copy of every class.
// Anything else that this file imported would be a second copy.
import * as root from './index.js';

export * from './index.js';

/** The root's file store, with `locks: 'directory'` and `threads: 'log'` as its defaults. */
export class FileSessionStore extends root.FileSessionStore {
  constructor(directory: string, options: root.FileSessionStoreOptions = {}) {
    super(directory, withDefaults(options, { locks: 'directory', threads: 'log' }));
  }
}

/** The root's runtime, with `protocol: 'current'` as its default. */
export class AgentRuntime<Reason extends string = string> extends root.AgentRuntime<Reason> {
  constructor(options: root.AgentRuntimeOptions<Reason>) {
    super(withDefaults(options, { protocol: 'current' }));
  }
}

acceptParentInstances(FileSessionStore);
acceptParentInstances(AgentRuntime);

/** What is not an object is passed on as it is, for the root's constructor to refuse. */
function withDefaults<Options extends object>(options: Options, defaults: Partial<Options>): Options {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) return options;
  const missing = Object.entries(defaults).filter(([name]) => options[name as keyof Options] === undefined);
  // The prototype is kept, since the options may be an instance whose class has some of them as methods.
  return Object.setPrototypeOf({ ...options, ...Object.fromEntries(missing) }, Object.getPrototypeOf(options));
}

/** Only defaults tell the two classes apart, so an instance of either is one of both. A user's subclass is not affected. */
function acceptParentInstances(subclass: object): void {
  const parent: unknown = Object.getPrototypeOf(subclass);
  Object.defineProperty(subclass, Symbol.hasInstance, {
    value(this: unknown, candidate: unknown): boolean {
      return Function.prototype[Symbol.hasInstance].call(this === subclass ? parent : this, candidate);
    },
  });
}
