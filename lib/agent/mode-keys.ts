// Misspelled keys in the configuration of modes.
//
// An application may keep keys of its own there, so an unknown key is allowed. But a key that was meant to be one
// of ours would be ignored, and with it a gate or a limit.
import { nearMiss } from '../internal/near-miss.js';

const GATE = 'requires_approval';

/**
 * The keys whose near misses are refused. `provider`, `provider_options`, `model`, `agent`, `agents` and `owner`
 * are left out, because their neighbours, such as `models`, are likely to be an application's own.
 */
const KNOWN_KEYS = {
  registry: ['default', 'modes', 'refuseDuplicates'],
  mode: [
    'system_prompt',
    'tools',
    'skills',
    'max_steps',
    'keep_recent',
    'subagents',
    'parallel_tools',
    'unknown_tools',
    GATE,
  ],
  subagent: [
    'description',
    'mode',
    'scope',
    'max_steps',
    'max_cost_usd',
    'max_seconds',
    'max_output_tokens_per_call',
    'inherit_session_model',
  ],
};

/** Other words for a key, which no count of letters would connect with it. */
const OTHER_WORDINGS = new Map([
  ['needs_approval', GATE],
  ['approval_required', GATE],
  ['max_cost', 'max_cost_usd'],
]);

/** What is wrong with the first mistaken key of `config`, to follow a subject such as "it". */
export function keyMistake(config: object, place: keyof typeof KNOWN_KEYS): string | undefined {
  const known = KNOWN_KEYS[place];
  for (const key of Object.keys(config)) {
    if (known.includes(key)) continue;
    const spelling = nearMiss(key, [...known, GATE, ...OTHER_WORDINGS.keys()]);
    if (spelling === undefined) continue;

    const meant = OTHER_WORDINGS.get(spelling) ?? spelling;
    if (known.includes(meant)) return `has the key [${key}], which nothing reads; write [${meant}]`;
    if (meant === GATE) return `has the key [${key}], which gates nothing there; write [${GATE}] in a mode`;
  }
  return undefined;
}
