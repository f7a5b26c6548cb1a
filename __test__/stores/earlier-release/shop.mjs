// The application that release 0.2.0 and today's build both run. `library` is the package of either.
export const CUSTOMER = { type: 'App\\Models\\Customer', id: 7 };
export const SCOPES = ['finished', 'parked', 'killed', 'order:1017'];

/** The default mode gates nothing, so a turn that loses `shop` would show it. */
const MODES = {
  default: 'open',
  modes: {
    open: { tools: ['*'] },
    shop: { system_prompt: 'Serve.', tools: ['lookup', 'refund'], requires_approval: ['refund'] },
  },
};

export function openHarness(library, { kind, url, options }) {
  const classes = { files: 'FileSessionStore', logs: 'FileSessionStore', redis: 'RedisSessionStore' };
  const store = new library[classes[kind] ?? 'DatabaseSessionStore'](url, options);
  return new library.PrismHarness({ drivers: { default: () => store } });
}

/** A runtime whose model gives `responses` in order, and whose `refund` tool is the given function. */
export function runtimeOf(library, responses, refund) {
  const tools = new library.ToolRegistry()
    .register({ name: 'lookup', handle: ({ order }) => ({ order, city: 'Zürich', status: '配送中 🚚' }) })
    .register({ name: 'refund', handle: refund });
  return new library.AgentRuntime({
    client: async () => responses.shift(),
    modes: new library.ModeRegistry(MODES),
    tools,
  });
}

/** All that the application can read of a session, as plain JSON. */
export async function readSession(session) {
  const approvals = await session.pendingApprovals();
  const contents = {
    key: session.key(),
    state: await session.state(),
    capability: await session.capability('basket'),
    thread: await session.thread().messages(),
    tasks: (await session.tasks().list()).map((task) => task.toRecord()),
    approvals: approvals.map(({ id, tool, arguments: args }) => ({ id, tool, arguments: args })),
  };
  return JSON.parse(JSON.stringify(contents));
}
