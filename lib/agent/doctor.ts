import * as wiring from '../internal/wiring.js';
import { messageOf, printable } from '../describe.js';
import type { AgentMode, ModeRegistry } from './modes.js';
import type { SessionStoreManager } from '../stores/store-manager.js';
import type { ToolAuthorizer } from './tools/authorizer.js';
import { checkMayComplete, COMPLETION_TOOL } from './tools/completion-gate.js';
import { checkGatesAhead } from './tools/gates.js';
import type { ToolRegistry } from './tools/registry.js';

export interface DoctorFinding {
  check: string;
  ok: boolean;
  detail: string;
}

export interface DoctorReport {
  findings: readonly DoctorFinding[];
  problems: number;
  ok: boolean;
  summary(): string;
}

export interface DoctorSubjects {
  modes?: ModeRegistry;
  tools?: ToolRegistry;
  stores?: SessionStoreManager;
  authorizer?: ToolAuthorizer;
}

/** Reports now, as data, the configuration errors that a run would throw later. */
export function diagnose(subjects: DoctorSubjects): DoctorReport {
  wiring.settings('subjects', subjects);
  const { modes, tools, stores, authorizer } = subjects;
  wiring.optionalPart('modes', modes);
  wiring.optionalPart('tools', tools);
  wiring.optionalPart('stores', stores);
  wiring.optionalPart('authorizer', authorizer);

  const findings: DoctorFinding[] = [];
  if (stores) findings.push(examine('stores', () => describeStores(stores)));
  if (authorizer) findings.push(examine('authorizer', () => describeAuthorizer(authorizer)));
  if (modes) {
    const ofAgents = examineAgents(modes, tools, authorizer);
    // An application whose agents all have names needs no modes for the unnamed one.
    if (modes.names().length > 0 || ofAgents.length === 0) findings.push(...examineModes(modes, tools));
    findings.push(...ofAgents);
  }

  const problems = findings.filter(({ ok }) => !ok).length;
  const headline = problems === 0 ? 'The configuration is consistent.' : `${problems} problem(s) in the configuration.`;
  const lines = findings.map(({ check, ok, detail }) => `  ${ok ? 'ok  ' : 'FAIL'} ${check}: ${detail}`);
  return { findings, problems, ok: problems === 0, summary: () => [headline, ...lines].join('\n') };
}

function examine(check: string, describe: () => string): DoctorFinding {
  try {
    return { check, ok: true, detail: describe() };
  } catch (error) {
    return failed(check, error);
  }
}

function failed(check: string, error: unknown): DoctorFinding {
  return { check, ok: false, detail: messageOf(error) };
}

function examineModes(modes: ModeRegistry, tools: ToolRegistry | undefined): DoctorFinding[] {
  if (modes.names().length === 0) {
    const none = examine('modes', () => {
      // A misspelled `modes` key is the likeliest reason.
      modes.checkOwnKeys();
      throw new Error('there are none');
    });
    return [none];
  }
  const ofModes = modes.names().map((name) => examine(`mode:${name}`, () => describeMode(modes.resolve(name), tools)));
  return [...ofModes, examine('default mode', () => modes.resolve().name)];
}

/** An agent that has tools and no modes is examined too, since its id is most likely misspelled in one place. */
function examineAgents(
  modes: ModeRegistry,
  tools: ToolRegistry | undefined,
  authorizer: ToolAuthorizer | undefined,
): DoctorFinding[] {
  let agents: string[];
  try {
    // A stand-in for a registry need not know of agents.
    agents = [...new Set([...(modes.agentIds?.() ?? []), ...(tools?.agentIds?.() ?? [])])];
  } catch (error) {
    return [failed('agents', error)];
  }

  return agents.flatMap((agent) => {
    try {
      const ownTools = tools?.forAgent(agent);
      const findings = examineModes(modes.forAgent(agent), ownTools);
      if (authorizer)
        findings.push(examine('authorizer', () => describeAgentAuthorizer(authorizer.forAgent(agent), ownTools)));
      return findings.map(({ check, ok, detail }) => ({ check: `agent:${agent}:${check}`, ok, detail }));
    } catch (error) {
      return [failed(printable(`agent:${agent}`), error)];
    }
  });
}

function describeAuthorizer(authorizer: ToolAuthorizer): string {
  return authorizer.enabled ? 'enabled' : 'DISABLED, so no policy limits the tools of a mode';
}

function describeAgentAuthorizer(authorizer: ToolAuthorizer, tools: ToolRegistry | undefined): string {
  if (tools?.names().includes(COMPLETION_TOOL)) checkMayComplete(COMPLETION_TOOL, authorizer);
  return describeAuthorizer(authorizer);
}

function describeStores(stores: SessionStoreManager): string {
  stores.durable();
  stores.ephemeral();
  return 'durable slot is durable';
}

function describeMode(mode: AgentMode, tools: ToolRegistry | undefined): string {
  const registered = tools?.names();
  const missing =
    registered && !mode.tools.includes('*') ? mode.tools.filter((name) => !registered.includes(name)) : [];
  if (missing.length > 0 && !tools?.hasProviders)
    throw new Error(`${missing.length} tool(s) are not registered: ${missing.join(', ')}`);

  const unsettledGates = tools ? checkGatesAhead(mode, tools) : [];

  const parts = [
    `${mode.tools.length} tool(s)`,
    `${mode.maxSteps} step(s)`,
    `${Object.keys(mode.subagents).length} subagent(s)`,
  ];
  if (mode.requiresApproval.length > 0) parts.push(`approval: ${mode.requiresApproval.join(', ')}`);
  if (missing.length > 0) parts.push(`left to a provider: ${missing.join(', ')}`);
  if (unsettledGates.length > 0) parts.push(`gates left to a factory or provider: ${unsettledGates.join(', ')}`);
  return parts.join(', ');
}
