// What a tool is.
import * as check from '../../internal/arguments.js';
import * as wiring from '../../internal/wiring.js';
import type { JsonObject } from '../../json.js';
import type { Session } from '../../session/session.js';

export type ToolTier = 'read_only' | 'write' | 'destructive';

/** What a `ToolPolicy` reads of a tool. */
export interface ToolDeclaration {
  readonly name: string;
  /** Where the tool comes from, such as an MCP server. A named provider's tools get its name. */
  readonly server?: string;
  /** How much the tool can change. No policy lets a `destructive` one run unasked. */
  readonly tier?: ToolTier;
}

export interface HarnessTool extends ToolDeclaration {
  readonly description?: string;
  /** A JSON Schema or a Standard Schema. Arguments that do not fit it go back to the model. */
  readonly parameters?: unknown;
  /** After this long the call is recorded as interrupted, and the turn goes on. */
  readonly timeoutSeconds?: number;
  /** The runtime always passes the context. The second signature lets an application call a tool without one. */
  handle(args: JsonObject, context: ToolContext): unknown;
  handle(args: JsonObject, ...none: never[]): unknown;
}

export interface ToolContext {
  /** Fires when the turn has stopped waiting for this call. */
  signal: AbortSignal;
  session: Session;
  runId: string;
  /** The model's id for the call. Some providers use one again in a later step. */
  callId: string;
}

/** `origin` says where the tool came from, such as " from a provider". */
export function checkTool<Tool extends HarnessTool>(tool: Tool, origin: string = ''): Tool {
  const expected = 'an object with a name and a handle()';
  wiring.notPromised(`the tool${origin}`, expected, tool);
  if (!wiring.isObject(tool)) throw wiring.miswired(`the tool${origin}`, expected, tool);
  if (typeof tool.name !== 'string' || tool.name === '') {
    const detail = tool.name === '' ? ' that is empty' : '';
    throw wiring.miswired(`the name of the tool${origin}`, 'some text', tool.name, detail);
  }
  wiring.callback(`the handle of the tool [${tool.name}]${origin}`, tool.handle);
  const { timeoutSeconds } = tool;
  if (timeoutSeconds !== undefined && !(typeof timeoutSeconds === 'number' && timeoutSeconds > 0)) {
    throw check.mustBe(`the timeoutSeconds of the tool [${tool.name}]${origin}`, 'a number above 0', timeoutSeconds);
  }
  return tool;
}

/**
 * Tools that came from a provider with no name. They have no server that a policy could list, and what they say
 * of themselves is not believed.
 */
export const ofUnknownOrigin = new WeakSet<object>();

/** The members of `tool` as a plain object, with `changes` in place of its own. */
export function copyOfTool<Tool extends HarnessTool, Changes extends Pick<HarnessTool, 'handle' | 'server'>>(
  tool: Tool,
  changes: Changes,
): Omit<Tool, keyof Changes> & { name: string } & Changes {
  const copy = { ...classMembers(tool), ...tool, name: tool.name, description: tool.description, ...changes };
  if (ofUnknownOrigin.has(tool)) ofUnknownOrigin.add(copy);
  return copy;
}

/** The getters and methods that spreading an instance would miss, still bound to it. */
function classMembers(tool: object): Record<string, unknown> {
  const members: Record<string, unknown> = {};
  for (
    let owner = Object.getPrototypeOf(tool);
    owner && Object.getPrototypeOf(owner);
    owner = Object.getPrototypeOf(owner)
  ) {
    for (const name of Object.getOwnPropertyNames(owner).filter((member) => member !== 'constructor')) {
      const value: unknown = Reflect.get(tool, name);
      members[name] = typeof value === 'function' ? value.bind(tool) : value;
    }
  }
  return members;
}
