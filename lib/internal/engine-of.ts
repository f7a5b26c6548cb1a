// The one place that asks what a store is.
import type { SessionStore } from '../session-store.js';
import { CallbackEngine } from './callback-engine.js';
import type { Engine } from './engine.js';
import { replacesLogMethods } from './log-threads.js';
import type { NativeEngine } from './native-engine.js';

/** The methods that the native engine does the work of without calling them. */
type BypassedMethods = Pick<SessionStore, 'get' | 'put' | 'withLock'>;

interface Engines {
  callback: CallbackEngine;
  builtIn?: { native: NativeEngine; methods: BypassedMethods };
}

/** The member in which a view of a store, such as a session's, keeps its engine. */
export const OWN_ENGINE = Symbol('engine');

const enginesByStore = new WeakMap<SessionStore, Engines>();

/** Called by a built-in store's constructor. `methods` are its own, before any subclass or spy replaces them. */
export function registerNativeStore(store: SessionStore, native: NativeEngine, methods: BypassedMethods): void {
  enginesByStore.set(store, { callback: new CallbackEngine(store, native), builtIn: { native, methods } });
}

/**
 * The native engine if using it would skip none of the user's code, and otherwise the one that calls the
 * store's methods. A spy can be put on a store at any time, so ask for each call and do not keep the answer.
 */
export function engineOf(store: SessionStore): Engine {
  let engines = enginesByStore.get(store);
  if (engines === undefined) {
    if (OWN_ENGINE in store) return store[OWN_ENGINE] as Engine;
    engines = { callback: new CallbackEngine(store) };
    enginesByStore.set(store, engines);
  }
  const { callback, builtIn } = engines;
  if (builtIn === undefined) return callback;
  const { get, put, withLock } = builtIn.methods;
  const isUnchanged = store.get === get && store.put === put && store.withLock === withLock;
  return isUnchanged && !replacesLogMethods(store) ? builtIn.native : callback;
}
