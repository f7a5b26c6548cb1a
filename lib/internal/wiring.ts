// Checks on the objects that an application plugs together: stores, sessions, registries and the like.
//
// Each is known by its members and not by its class, since it may be a stand-in or come from another copy of this
// package. A refusal names the kind of value and never shows it, since a URL or a client's config may hold a secret.
import { HarnessError } from '../errors.js';

/** What each part is called in a refusal, and the members that tell it from the others. */
const PARTS = {
  store: { called: 'a store', methods: ['get', 'put', 'forget', 'withLock', 'durability'] },
  stores: { called: 'a SessionStoreManager', methods: ['durable', 'ephemeral'] },
  harness: { called: 'a PrismHarness', methods: ['for'] },
  session: { called: 'a Session', methods: ['key', 'thread'] },
  runtime: { called: 'an AgentRuntime', methods: ['send'] },
  adapters: { called: 'a ParticipantAdapters', methods: ['register', 'actor'] },
  addressIndex: { called: 'a StoreAddressIndex', methods: ['record', 'recordAll'] },
  modes: { called: 'a ModeRegistry', methods: ['resolve'], without: 'registerFactory' },
  tools: { called: 'a ToolRegistry', methods: ['resolve'], without: 'default' },
  authorizer: { called: 'a ToolAuthorizer', methods: ['allowed', 'allowsCall'] },
  events: { called: 'a HarnessEvents', methods: ['emit'] },
  subagent: { called: 'a Subagent', methods: ['scopeUnder'] },
  context: { called: 'a RunContext', methods: ['tooDeep'] },
  ledger: { called: 'a RunLedger', methods: ['exhaustion'] },
  budget: { called: 'a RunBudget', methods: [], field: 'maxSteps' },
  task: { called: 'a task', methods: ['id'] },
  taskAttributes: { called: 'a source of task attributes', methods: ['taskAttributes'] },
  taskSource: { called: 'a task source', methods: ['find'] },
  signal: { called: 'an AbortSignal', methods: ['throwIfAborted', 'addEventListener'] },
} satisfies Record<string, Part>;

interface Part {
  called: string;
  methods: string[];
  field?: string;
  /** The two registries share `resolve`, so each is told by a method that only the other has. */
  without?: string;
}

export function part(kind: keyof typeof PARTS, value: unknown, name: string = kind): void {
  const { called, methods, field, without }: Part = PARTS[kind];
  if (!isObject(value)) throw miswired(name, called, value);
  const missing = methods.find((method) => typeof value[method] !== 'function');
  if (missing !== undefined) throw miswired(name, called, value, ` with no ${missing}()`);
  if (field !== undefined && !(field in value)) throw miswired(name, called, value, ` with no ${field}`);
  if (without !== undefined && without in value) throw miswired(name, called, value);
}

export function optionalPart(kind: keyof typeof PARTS, value: unknown, name: string = kind): void {
  if (value !== undefined && value !== null) part(kind, value, name);
}

/** An object of named settings. A store is refused by name, as the likeliest thing to be put in their place. */
export function settings(name: string, value: unknown): void {
  if (!isObject(value) || typeof value.withLock === 'function') throw miswired(name, 'an object of settings', value);
}

/** A function that is called without `new`. */
export function callback(name: string, value: unknown, expected: string = 'a function'): void {
  if (typeof value !== 'function' || isClass(value)) throw miswired(name, expected, value);
}

/** What a function of the application's returned, where nothing will wait for a promise. */
export function notPromised(name: string, expected: string, value: unknown): void {
  if (!isPromise(value)) return;
  // The promise is dropped here, and its rejection would otherwise end the process.
  Promise.resolve(value).catch(() => {});
  throw miswired(name, expected, value, ': the function cannot be async');
}

export function miswired(name: string, expected: string, given: unknown, detail: string = ''): HarnessError {
  return HarnessError.invalidArgument(`${name} must be ${expected}, not ${kindOf(given)}${detail}`);
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value) && !(value instanceof Promise);
}

function kindOf(value: unknown): string {
  if (value === undefined || value === null) return String(value);
  if (typeof value === 'function' && isClass(value)) return `the class ${value.name}`;
  if (typeof value !== 'object') return `a ${typeof value}`;
  if (Array.isArray(value)) return 'a list';
  if (isPromise(value)) return 'a promise';
  const className: unknown = value.constructor?.name;
  return className && className !== 'Object' ? `an instance of ${className}` : 'an object';
}

function isClass(value: object): boolean {
  return /^class[\s{]/.test(Function.prototype.toString.call(value));
}

function isPromise(value: unknown): boolean {
  return typeof (value as { then?: unknown } | null | undefined)?.then === 'function';
}
