// A turn whose model and tools answer at once, so that all of its time is the package's.
import assert from 'node:assert/strict';
import { seedThread } from '../workloads/common.mjs';
import { listOf } from './fixtures.mjs';
import { openSession } from './stores.mjs';

export const PROMPT = 'Where is order 1017?';
export const RESULT = 'It is at the depot.';
const ANSWER = 'Your order is on its way.';

/** The model calls a tool in each of its first `tools` steps, and then answers. */
export function scriptedTurn(tools) {
  const calls = listOf(tools, (index) => ({ id: `call-${index}`, name: 'find_order', arguments: { order: 1017 } }));
  const resultOf = ({ id, name }) => ({ type: 'tool_result', tool_call_id: id, name, result: RESULT });
  const transcript = [
    { type: 'user', content: PROMPT },
    ...calls.flatMap((call) => [{ type: 'assistant', content: '', tool_calls: [call] }, resultOf(call)]),
    { type: 'assistant', content: ANSWER, tool_calls: [] },
  ];
  const model = async ({ messages }) => {
    const call = calls[calls.findIndex(({ id }) => id === messages.at(-1).tool_call_id) + 1];
    return call ? { text: '', finishReason: 'tool_calls', toolCalls: [call] } : { text: ANSWER, finishReason: 'stop' };
  };
  return { calls, transcript, model, resultOf };
}

export function throughRuntime(api, turn, mode = {}) {
  const runtime = new api.AgentRuntime({
    client: turn.model,
    modes: new api.ModeRegistry({ default: 'support', modes: { support: { tools: ['find_order'], ...mode } } }),
    tools: new api.ToolRegistry().register({ name: 'find_order', handle: () => RESULT }),
  });
  return (session, options) => runtime.send(session, PROMPT, options);
}

/** Each step takes one turn in each of some new sessions, since a turn makes its thread longer. */
export const turnsOn =
  ({ tools, length, sessions = 1 }, makeTurn = throughRuntime) =>
  (trial) => {
    const turn = scriptedTurn(tools);
    const takeTurn = makeTurn(trial.api, turn);
    let [made, opened] = [0];
    trial.beforeStep(() => {
      opened = listOf(sessions, () => openSession(trial, `scope-${made++}`));
      return Promise.all(opened.map((session) => seedThread(session.thread(), length)));
    });
    trial.check(async () => {
      for (const session of opened) {
        const added = await session.thread().messages({ after: length });
        assert.deepEqual(
          added.map(({ message }) => message),
          turn.transcript,
        );
        assert.equal((await session.run()).status, 'completed');
      }
    });
    return () => Promise.all(opened.map((session) => takeTurn(session)));
  };
