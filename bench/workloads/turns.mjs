// A turn of three model calls and two tools, beside the same turn in LangGraph.
import { distantUrl } from '../support/children.mjs';
import { installRivals } from '../support/install-rivals.mjs';
import { turnsOn } from '../support/scripted-turn.mjs';
import { SQLITE } from '../support/stores.mjs';
import { grouped } from '../support/table.mjs';

const SIZES = [
  { length: 20, sessions: 1, steps: 15 },
  { length: 2000, sessions: 1, steps: 2 },
  { length: 20, sessions: 50, steps: 2 },
];

export async function turnWorkloads({ postgres: url }) {
  installRivals();
  const { graphTurns } = await import('../rivals/langgraph.mjs');
  const variants = { ...SQLITE };
  if (url) {
    variants.PostgreSQL = { kind: 'postgres', url };
    variants['PostgreSQL, 2 ms away'] = { kind: 'postgres', url: await distantUrl(url, 2) };
  }
  return SIZES.map(({ steps, ...size }) => ({
    name: size.sessions > 1 ? `turn, ${size.sessions} sessions at once` : `turn, ${grouped(size.length)} messages`,
    variants,
    steps,
    prepare: turnsOn({ tools: 2, ...size }),
    reference: { name: 'LangGraph', prepare: graphTurns({ tools: 2, ...size }) },
  }));
}
