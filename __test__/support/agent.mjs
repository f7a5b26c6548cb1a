// A shop's agent with a scripted model, shared by the runtime's tests.
import {
  AgentRuntime,
  HarnessEvents,
  MemorySessionStore,
  ModeRegistry,
  PrismHarness,
  RunBudget,
  RunContext,
  Session,
  Thread,
  ToolRegistry,
} from 'prism-harness-native';
import { expect, onTestFinished, vi } from 'vitest';
import { DurableMemoryStore } from './stores.mjs';

export const CUSTOMER = { type: 'Customer', id: 7 };

/** The default mode gates nothing, so a turn that loses `shop` would show it. */
export const MODES = {
  default: 'open',
  modes: {
    open: { tools: ['*'] },
    shop: { system_prompt: 'Serve.', tools: ['lookup', 'refund'], requires_approval: ['refund'], max_steps: 6 },
    brief: { tools: ['lookup', 'refund'], requires_approval: ['refund'], max_steps: 2 },
  },
};

export const call = (id, name, args = { order: 1 }) => ({ id, name, arguments: args });
export const calling = (...toolCalls) => ({ text: '', finishReason: 'tool_calls', toolCalls });
export const saying = (text) => ({ text, finishReason: 'stop' });
export const costing = (costUsd, response) => ({ ...response, costUsd });
export const lookups = (count, cost) =>
  Array.from({ length: count }, (_, n) => costing(cost, calling(call(`n${n}`, 'lookup'))));
export const withCode = (code) => expect.objectContaining({ code });
export const contextOf = (...limits) => RunContext.root('root', new RunBudget(...limits));

/** A turn on a server makes its appends through `Thread` only if `Session.thread` has been replaced, so that is too. */
export function spyOnThread(method) {
  const spies = [vi.spyOn(Thread.prototype, method), vi.spyOn(Session.prototype, 'thread')];
  onTestFinished(() => spies.forEach((spy) => spy.mockRestore()));
  return spies[0];
}

export function deferred() {
  let resolve;
  const promise = new Promise((settle) => (resolve = settle));
  return { promise, resolve };
}

/**
 * `script` holds the model's responses, or functions that make them; once it is used up the model says "done".
 * `handlers` replace what a tool does, and `ran` lists every tool call that reached one.
 */
export async function agent({ store, mode = 'shop', script = [], handlers = {}, modes = MODES, ...options } = {}) {
  const durable = (await store) ?? new DurableMemoryStore();
  const harness = new PrismHarness({
    drivers: { memory: () => new MemorySessionStore(), durable: () => durable },
    stores: { ephemeral: options.ephemeral ?? 'memory', durable: 'durable' },
  });
  const session = harness.for(CUSTOMER).session('support');
  await session.usingMode(mode);

  const [ran, requests, emitted] = [[], [], []];
  const tools = new ToolRegistry();
  for (const name of ['lookup', 'refund', 'wipe']) {
    const handle = (args) => (ran.push([name, { ...args }]), handlers[name] ? handlers[name](args) : `${name} ok`);
    tools.register({ name, handle });
  }
  const events = new HarnessEvents();
  events.listen((event) => emitted.push(event));
  const client = async (request) => {
    requests.push(request);
    expectPaired(request.messages);
    const next = script.length > 0 ? script.shift() : saying('done');
    return typeof next === 'function' ? next(request) : next;
  };
  const runtime = new AgentRuntime({ client, modes: new ModeRegistry(modes), tools, events, ...options });
  const messages = () => messagesOf(session);
  const results = async () => (await messages()).filter(({ type }) => type === 'tool_result');
  const send = (...args) => runtime.send(session, ...args);
  return { harness, session, runtime, tools, script, handlers, ran, requests, emitted, send, messages, results };
}

export async function messagesOf(session) {
  return (await session.thread().messages()).map(({ message }) => message);
}

export const offeredIn = (request) => request.tools.map(({ name }) => name);

/** What providers insist on: each call has one result before anything else is said. */
export function expectPaired(messages) {
  let open = [];
  for (const message of messages) {
    if (message.type === 'tool_result') {
      for (const { tool_call_id: id } of message.tool_results ?? [message]) {
        expect(open).toContain(id);
        open.splice(open.indexOf(id), 1);
      }
    } else if (!message.type.startsWith('tool_')) {
      expect(open).toEqual([]);
      open = (message.tool_calls ?? []).map(({ id }) => id);
    }
  }
  expect(open).toEqual([]);
}

/** Reads a stream of steps to its end. `steps` keeps those that came before an error. */
export async function readAll(stream, steps = []) {
  for (;;) {
    const { done, value } = await stream.next();
    if (done) return { steps, response: value };
    steps.push(value);
  }
}
