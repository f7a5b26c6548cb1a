// The turn of workloads/turns.mjs as a LangGraph graph. Its messages are plain objects, so it does not pay for
// LangChain's classes, and `durability: 'sync'` stores each step before the next, as we do. It takes no lock.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { Annotation, END, START, StateGraph } from '@langchain/langgraph';
import { PostgresSaver } from '@langchain/langgraph-checkpoint-postgres';
import { SqliteSaver } from '@langchain/langgraph-checkpoint-sqlite';
import { Pool } from 'pg';
import { listOf, message } from '../support/fixtures.mjs';
import { scriptedTurn } from '../support/scripted-turn.mjs';
import { requireFullSync } from './full-sync.mjs';

async function openSaver(trial) {
  if (trial.options.kind === 'sqlite') {
    const saver = SqliteSaver.fromConnString(join(trial.directory, 'checkpoints.sqlite'));
    trial.defer(() => saver.db.close());
    await saver.get({ configurable: { thread_id: 'makes the tables' } });
    requireFullSync(saver.db, trial);
    return saver;
  }
  const [pool, schema] = [new Pool({ connectionString: trial.options.url }), `${trial.prefix}graph`];
  trial.defer(() => pool.query(`DROP SCHEMA ${schema} CASCADE`).finally(() => pool.end()));
  const saver = new PostgresSaver(pool, undefined, { schema });
  await saver.setup();
  return saver;
}

function compile(turn, checkpointer) {
  const messages = Annotation({ reducer: (earlier, added) => earlier.concat(added), default: () => [] });
  const askModel = async (state) => {
    const { text, toolCalls = [] } = await turn.model(state);
    return { messages: [{ type: 'assistant', content: text, tool_calls: toolCalls }] };
  };
  const runTools = (state) => ({ messages: state.messages.at(-1).tool_calls.map(turn.resultOf) });
  return new StateGraph(Annotation.Root({ messages }))
    .addNode('model', askModel)
    .addNode('tools', runTools)
    .addEdge(START, 'model')
    .addConditionalEdges('model', (state) => (state.messages.at(-1).tool_calls.length > 0 ? 'tools' : END))
    .addEdge('tools', 'model')
    .compile({ checkpointer });
}

export const graphTurns =
  ({ tools, length, sessions }) =>
  async (trial) => {
    const turn = scriptedTurn(tools);
    const graph = compile(turn, await openSaver(trial));
    let [made, threads] = [0];
    trial.beforeStep(() => {
      threads = listOf(sessions, () => ({ configurable: { thread_id: `scope-${made++}` }, durability: 'sync' }));
      return Promise.all(
        threads.map((thread) => graph.updateState(thread, { messages: listOf(length, message) }, 'tools')),
      );
    });
    trial.check(async () => {
      for (const thread of threads) {
        assert.deepEqual((await graph.getState(thread)).values.messages.slice(length), turn.transcript);
      }
    });
    return () => Promise.all(threads.map((thread) => graph.invoke({ messages: [turn.transcript[0]] }, thread)));
  };
