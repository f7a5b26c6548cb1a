import { Session } from 'prism-harness-native';

/** The same session in every process, with `store` in both slots. */
export function sessionOn(store, scope = 'faults') {
  return new Session({ participant: { type: 'user', id: 1 }, scope, ephemeral: store, durable: store });
}
