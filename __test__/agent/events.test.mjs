import { HarnessEvents } from 'prism-harness-native';
import { expect, it, onTestFinished, vi } from 'vitest';
import { agent, call, calling, costing, saying } from '../support/agent.mjs';

const EVENT = { type: 'run.started', runId: 'r' };

it("reports a run's start and finish, with tool names and no arguments", async () => {
  const script = [costing(0.25, calling(call('a', 'lookup'))), costing(0.5, saying('hi'))];
  const { send, session, emitted } = await agent({ script });
  const { runId } = await send('go');
  const common = { runId, sessionKey: session.key(), at: expect.stringMatching(/^\d{4}-.*Z$/) };
  expect(emitted).toEqual([
    { type: 'run.started', ...common, mode: 'shop', provider: 'unknown', model: 'unknown', rootRunId: runId, depth: 0 },
    {
      type: 'run.finished',
      ...common,
      finishReason: 'stop',
      toolCalls: ['lookup'],
      steps: 2,
      usage: { inputTokens: 0, outputTokens: 0 },
      costUsd: 0.75,
    },
  ]);
});

it('reports no cost when one step had none', async () => {
  const { send, emitted } = await agent({ script: [costing(0.25, calling(call('a', 'lookup')))] });
  await send('go');
  expect(emitted[1].costUsd).toBeNull();
});

it('removes one registration at a time', () => {
  const [events, listener] = [new HarnessEvents(), vi.fn()];
  const stop = events.listen(listener);
  events.listen(listener);
  stop();
  events.emit(EVENT);
  expect(listener).toHaveBeenCalledExactlyOnceWith(EVENT);
});

it('delivers in order to those who listened when the event began', () => {
  const [events, heard] = [new HarnessEvents(), []];
  events.listen(() => (heard.push('first'), stopSecond(), events.listen(() => heard.push('late'))));
  const stopSecond = events.listen(() => heard.push('second'));
  events.emit(EVENT);
  expect(heard).toEqual(['first', 'second']);
});

it('turns a listener that throws or rejects into a warning, and the run goes on', async () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const events = new HarnessEvents();
  events.listen(() => JSON.parse('{'));
  events.listen(() => Promise.reject(new Error('later')));
  const { send } = await agent({ events });
  expect((await send('go')).text).toBe('done');
  await vi.waitFor(() => expect(warn).toHaveBeenCalledTimes(4), { timeout: 30_000 });
  expect(warn).toHaveBeenCalledWith(expect.stringMatching(/run\.finished.*later/));
});

it('copies an event into a plain object', () => {
  expect(HarnessEvents.toObject(EVENT)).toEqual(EVENT);
  expect(HarnessEvents.toObject(EVENT)).not.toBe(EVENT);
});
