// The session that factories, providers and offer policies get where choosing a turn's tools must change nothing.
//
// It guards against a mistake and is no sandbox: code that holds the harness can open the session again.
import { HarnessError } from '../../errors.js';
import type { Session } from '../../session/session.js';

const SESSION_READS = ['key', 'keyOfPart', 'state', 'mode', 'model', 'provider', 'run', 'capability', 'status'];
const THREAD_READS = ['thread', 'findThread', 'pendingApprovals', 'messages', 'count', 'exists', 'summary'];
const TASK_READS = ['tasks', 'pending', 'counts', 'list', 'find', 'durability'];
/** Any other method is taken to write. */
const READS = new Set([...SESSION_READS, ...THREAD_READS, ...TASK_READS]);

/**
 * Gives `choose` a view of `session` whose mode is `mode`, and whose writes are refused until `choose` has settled.
 * After that the view is an ordinary session, so a tool that keeps it can write when it is called.
 */
export async function whileReadOnly<T>(
  session: Session,
  mode: string,
  choose: (view: Session) => Promise<T>,
): Promise<T> {
  let isChoosing = true;

  const viewOf = <Handle extends object>(handle: Handle): Handle =>
    new Proxy(handle, {
      get(target, name) {
        // The classes have private fields, which a getter or method finds only on the object itself.
        const member: unknown = Reflect.get(target, name);
        if (typeof member !== 'function' || name in Object.prototype) return member;
        return (...args: unknown[]) => {
          const call = (): unknown => member.apply(target, args);
          return isChoosing && typeof name === 'string' ? guarded(name, call) : call();
        };
      },
    });

  const guarded = (name: string, call: () => unknown): unknown => {
    if (!READS.has(name)) {
      const reason = `The session is read-only while its tools are chosen. Call ${name}() from a tool's handle.`;
      return Promise.reject(HarnessError.runNotPermitted(reason));
    }
    if (name === 'mode') return Promise.resolve(mode);
    if (name === 'thread' || name === 'tasks') return viewOf(call() as object);
    if (name === 'findThread') return (call() as Promise<object | null>).then((thread) => thread && viewOf(thread));
    return call();
  };

  try {
    return await choose(viewOf(session));
  } finally {
    isChoosing = false;
  }
}
