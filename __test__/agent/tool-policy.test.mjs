import { createHash } from 'node:crypto';
import {
  argsDigest,
  canonicalJson,
  isPersonOnlyTool,
  normaliseToolName,
  RESERVED_TOOLS,
  ToolAuthorizer,
  ToolPolicy,
  ToolRegistry,
} from 'prism-harness-native';
import { expect, it } from 'vitest';
import { throwsWith } from '../support/refusals.mjs';

const SESSION = { scope: 'stand-in' };
const listing = (...allow) => ({ revision: 'v1', allow, honor: true });
const POLICY = ToolPolicy.fromJson(listing({ tool: 'lookup' }, { server: 'bank', tool: 'rates' }));

it.each([
  [{ name: 'lookup' }, true],
  [{ name: 'lookup', tier: 'write', server: null }, true],
  [{ name: 'rates', server: 'bank', tier: 'read_only' }, true],
  [{ name: 'Lookup' }, false],
  [{ name: 'lookup ' }, false],
  [{ name: 'lookup', server: 'bank' }, false],
  [{ name: 'rates' }, false],
  [{ name: 'lookup', tier: 'destructive' }, false],
  [{ name: 'lookup', tier: 'Destructive' }, false],
])('whether %j runs unasked is %s', (tool, allowed) => {
  expect(POLICY.allows(tool)).toBe(allowed);
});

it('allows nothing when it is empty or not honoured', () => {
  const off = ToolPolicy.fromJson({ ...POLICY.toJSON(), honor: false });
  expect([off, ToolPolicy.none()].map((policy) => policy.allows({ name: 'lookup' }))).toEqual([false, false]);
});

it('cannot be changed once it is made', () => {
  const json = listing({ tool: 'lookup' });
  const policy = ToolPolicy.fromJson(json);
  json.allow[0].tool = 'wipe';
  policy.toJSON().allow[0].tool = 'wipe';
  expect(() => policy.allow.push({ tool: 'wipe' })).toThrow(TypeError);
  expect(policy.toJSON()).toEqual(listing({ tool: 'lookup' }));
});

it.each([
  null,
  '{}',
  { revision: 1, allow: [], honor: true },
  { revision: 'v1', allow: {}, honor: true },
  { revision: 'v1', allow: [] },
  { ...listing(), deny: [] },
  listing('lookup'),
  listing({ tool: 'lookup', args: {} }),
  listing({ tool: 'look*' }),
  listing({ tool: 'lookup\n' }),
  listing({ tool: 'x'.repeat(129) }),
  listing({ tool: 'lookup', server: null }),
  listing({ tool: 'orders.approve' }),
  listing({ tool: RESERVED_TOOLS[0] }),
])('refuses the policy %j', (json) => {
  throwsWith('tool_policy_refused', () => ToolPolicy.fromJson(json));
});

it("refuses to list a destructive tool of any agent's", () => {
  const tools = new ToolRegistry();
  tools.forAgent('billing').register({ name: 'wipe', tier: 'destructive', handle() {} }, 'app');
  throwsWith('tool_policy_refused', () => ToolPolicy.fromJson(listing({ tool: 'wipe' }), tools.declarations()));
  expect(ToolPolicy.fromJson(listing({ server: 'other', tool: 'wipe' }), tools.declarations()).allow).toHaveLength(1);
});

it("knows a person's tools by whole words", () => {
  for (const name of ['deny', 'REJECT_all', 'orderConfirm', 'a:accept-b', '\u200B Plan_Draft\0']) {
    expect(isPersonOnlyTool(name), name).toBe(true);
  }
  for (const name of ['confirmation', 'approved_list', 'plan']) expect(isPersonOnlyTool(name), name).toBe(false);
  expect(normaliseToolName(`\uFEFF\u0085a${' '.repeat(1e6)}b\u3000`)).toHaveLength(1e6 + 2);
});

it.each([false, true])("takes a provider's name for the server of its tools (authorizer: %s)", async (enabled) => {
  class Remote {
    #calls = 0;
    name = 'rates';
    server = 'bank';
    get parameters() {
      return { calls: this.#calls };
    }
    handle() {
      return (this.#calls += 1);
    }
  }
  const offered = async (tool, provider) => {
    const tools = new ToolRegistry().registerProvider(() => [Object.freeze(tool)], undefined, provider);
    const [only] = await new ToolAuthorizer({ enabled }).allowed(SESSION, await tools.resolve(['*'], SESSION));
    return only;
  };

  const honest = await offered(new Remote(), 'bank');
  expect([POLICY.allows(honest), honest.parameters, await honest.handle({})]).toEqual([true, { calls: 0 }, 1]);
  expect(honest instanceof Remote).toBe(!enabled);
  expect(POLICY.allows(await offered(new Remote(), 'forum'))).toBe(false);
  expect(POLICY.allows(await offered(new Remote(), undefined))).toBe(false);
  expect(POLICY.allows(await offered({ name: 'lookup', handle() {} }, undefined))).toBe(false);
  expect(POLICY.allows(await offered({ name: 'rates', tier: 'destructive', handle() {} }, 'bank'))).toBe(false);
});

it('digests arguments whatever the order of their keys', () => {
  const args = { b: [1e21, -0, null], 10: true, 9: 'é\n', a: { gone: undefined } };
  const json = '{"10":true,"9":"é\\n","a":{},"b":[1e+21,0,null]}';
  expect(canonicalJson(args)).toBe(json);
  expect(argsDigest(args)).toBe(`sha256:${createHash('sha256').update(json).digest('hex')}`);
  expect(argsDigest(null)).toBe(argsDigest({}));
});

it('has no canonical JSON for what JSON cannot hold', () => {
  const loop = {};
  loop.self = loop;
  for (const value of [NaN, 1n, undefined, [undefined], () => {}, loop]) {
    expect(() => canonicalJson(value)).toThrow(TypeError);
  }
});
