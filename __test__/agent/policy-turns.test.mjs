import { argsDigest, ToolPolicy } from 'prism-harness-native';
import { describe, expect, it } from 'vitest';
import { agent, call, calling } from '../support/agent.mjs';

const REFUNDS = ToolPolicy.fromJson({ revision: 'r1', allow: [{ tool: 'refund' }], honor: true });
const decisionsIn = (events) => events.filter(({ type }) => type.startsWith('tool_'));

describe.each(['classic', 'current'])('in the %s protocol', (protocol) => {
  it('runs a listed tool unasked, until the policy is replaced', async () => {
    const script = [calling(call('a', 'refund'), call('b', 'refund', { order: 2 }))];
    const shop = await agent({ protocol, script, toolPolicy: REFUNDS });
    shop.handlers.refund = () => shop.runtime.setToolPolicy(ToolPolicy.none());
    expect((await shop.send('go')).toolCalls).toEqual(['refund']);
    expect(decisionsIn(shop.emitted)).toMatchObject([
      { type: 'tool_auto_allowed', policyRevision: 'r1', argsDigest: argsDigest({ order: 1 }) },
      { type: 'tool_denied', decidedBy: 'policy', argsDigest: argsDigest({ order: 2 }) },
    ]);
  });

  it("leaves a waiting call to its person, and lets the turn's next one through", async () => {
    const script = [calling(call('a', 'refund')), calling(call('b', 'refund', { order: 2 }))];
    const { runtime, session, send, ran, emitted } = await agent({ protocol, script, toolPolicy: ToolPolicy.none() });
    const [{ id }] = (await send('go')).pendingApprovals;
    runtime.setToolPolicy(REFUNDS);
    await runtime.decide(session, id, false);
    await send('');
    expect(ran).toEqual([['refund', { order: 2 }]]);
    expect(decisionsIn(emitted).map(({ type }) => type)).toEqual([
      'tool_approval_asked',
      'tool_denied',
      'tool_auto_allowed',
    ]);
  });
});
