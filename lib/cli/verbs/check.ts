import { checkRawStore } from '../../admin/check.js';
import { openStore } from '../open.js';
import { counted, printJson, printLines } from '../output/print.js';
import { showingProgress } from '../output/progress.js';
import { printTable } from '../output/table.js';
import type { Verb } from '../verb.js';

export const check: Verb = {
  operands: 'STORE',
  summary: 'find damaged values, stale locks and leftovers',
  help: '  --fix                 remove what is provably dead or expired; damaged values always stay',
  options: { fix: { type: 'boolean' } },

  async run([location], flags) {
    const store = openStore(location, flags);
    const report = await showingProgress((onProgress) => checkRawStore(store, { fix: flags.has('fix'), onProgress }));
    const { checked, problems, findings } = report;

    if (flags.has('json')) {
      await printJson(report);
    } else {
      await printTable(
        ['FINDING', 'WHERE', 'DETAIL'],
        findings.map(({ kind, name, detail, removed }) => [kind, name, removed ? 'removed' : detail]),
      );
      await printLines([`Checked ${counted(checked, 'key')}: ${counted(problems, 'problem')}.`]);
    }
    return problems === 0;
  },
};
