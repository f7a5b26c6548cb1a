import * as check from '../../internal/arguments.js';
import * as wiring from '../../internal/wiring.js';
import { shown } from '../../describe.js';
import { HarnessError } from '../../errors.js';
import { isJsonObject, type JsonObject } from '../../json.js';
import { isPersonOnlyTool, isWellFormedToolName } from './tool-names.js';
import { ofUnknownOrigin, type ToolDeclaration, type ToolTier } from './tool.js';

export const TOOL_TIERS: readonly ToolTier[] = Object.freeze(['read_only', 'write', 'destructive']);

/** With no `server`, it matches only a tool that has none. */
export interface ToolPolicyEntry {
  server?: string;
  tool: string;
}

export interface ToolPolicyJson {
  /** The application's label for this version of the list. Events carry it. */
  revision: string;
  allow: ToolPolicyEntry[];
  /** False turns the list off, so that every gated call asks. */
  honor: boolean;
}

/** The gated tools that run without asking a person. Names match exactly, and there are no patterns. */
export class ToolPolicy {
  private constructor(
    readonly revision: string,
    readonly allow: readonly Readonly<ToolPolicyEntry>[],
    readonly honor: boolean,
  ) {
    Object.freeze(allow);
    Object.freeze(this);
  }

  /** Every gated call asks. */
  static none(): ToolPolicy {
    return new ToolPolicy('', [], true);
  }

  /** Refuses the whole policy if any entry is malformed, or names one of `declarations` that is destructive. */
  static fromJson(json: unknown, declarations: Iterable<ToolDeclaration> = []): ToolPolicy {
    const { revision, allow, honor } = checkKeys('it', json, ['revision', 'allow', 'honor']);
    if (typeof revision !== 'string') throw mustBe('revision', 'a string', revision);
    if (typeof honor !== 'boolean') throw mustBe('honor', 'true or false', honor);
    if (!Array.isArray(allow)) throw mustBe('allow', 'a list', allow);

    const destructive = check
      .list('declarations', declarations, checkDeclaration)
      .filter(({ tier }) => tier === 'destructive');
    const entries = Array.from(allow, (given, index) => {
      const entry = checkEntry(`allow[${index}]`, given);
      if (destructive.some((tool) => matches(entry, tool))) {
        throw HarnessError.toolPolicyRefused(`[${entry.tool}] is destructive, so it must always ask`);
      }
      return Object.freeze(entry);
    });
    return new ToolPolicy(revision, entries, honor);
  }

  /** Whether a gated call to `tool` runs unasked. */
  allows(tool: ToolDeclaration): boolean {
    checkDeclaration('tool', tool);
    // A tier that is not understood may be a misspelling of `destructive`.
    const tier = tool.tier ?? 'write';
    if (!this.honor || (tier !== 'read_only' && tier !== 'write') || ofUnknownOrigin.has(tool)) return false;
    return this.allow.some((entry) => matches(entry, tool));
  }

  toJSON(): ToolPolicyJson {
    return { revision: this.revision, allow: this.allow.map((entry) => ({ ...entry })), honor: this.honor };
  }
}

function matches(entry: ToolPolicyEntry, tool: ToolDeclaration): boolean {
  return entry.tool === tool.name && entry.server === (tool.server ?? undefined);
}

function checkEntry(place: string, given: unknown): ToolPolicyEntry {
  const { server, tool } = checkKeys(place, given, ['server', 'tool']);
  const entry = server === undefined ? {} : { server: checkName(`${place}.server`, server) };
  const name = checkName(`${place}.tool`, tool);
  if (isPersonOnlyTool(name)) {
    throw HarnessError.toolPolicyRefused(`[${name}] stands for a person's decision, so it must always ask`);
  }
  return { ...entry, tool: name };
}

function checkName(place: string, name: unknown): string {
  if (isWellFormedToolName(name)) return name as string;
  throw mustBe(place, 'an exact name, of up to 128 ASCII letters, digits and "_.:-"', name);
}

function checkKeys(place: string, given: unknown, known: readonly string[]): JsonObject {
  if (!isJsonObject(given)) throw mustBe(place, 'an object', given);
  const unknown = Object.keys(given).find((key) => !known.includes(key));
  if (unknown === undefined) return given;
  throw HarnessError.toolPolicyRefused(`${place} has the key [${unknown}], and takes only ${known.join(', ')}`);
}

function checkDeclaration(name: string, given: unknown): ToolDeclaration {
  if (!wiring.isObject(given)) throw wiring.miswired(name, 'a tool or its declaration', given);
  return given as unknown as ToolDeclaration;
}

function mustBe(place: string, expected: string, given: unknown): HarnessError {
  return HarnessError.toolPolicyRefused(`${place} must be ${expected}, not ${shown(given)}`);
}
