import { ParticipantData, type EraseReport } from '../../admin/erase.js';
import { isConfirmed } from '../confirm.js';
import { EPHEMERAL_HELP, EPHEMERAL_OPTIONS, openEphemeral, openStore, writingTo } from '../open.js';
import { counted, printJson, printLines, warn } from '../output/print.js';
import { withProgress } from '../output/progress.js';
import type { Verb } from '../verb.js';

function describe({ scopes, keys, jobs, ambiguous, unattributed }: EraseReport, dryRun: boolean): string[] {
  const what = counted(keys.length, 'key') + (jobs > 0 ? ` and ${counted(jobs, 'job')}` : '');
  return [
    ...keys,
    `${dryRun ? 'Would erase' : 'Erased'} ${what} in ${counted(scopes.length, 'scope')}.`,
    ...ambiguous.map(
      (scope) => `Left [${scope}], which may be another participant's. To erase it, name it with --scope.`,
    ),
    ...unattributed.map((file) => `Left ${file}, which does not say whose it is.`),
  ];
}

export const erase: Verb = {
  operands: 'STORE TYPE ID',
  summary: 'remove everything about one participant, after asking',
  help: `  --scope SCOPE         only this scope and its subagents; may be repeated
  --dry-run             show what would go, and remove nothing
  --yes                 do not ask
${EPHEMERAL_HELP}`,
  options: {
    scope: { type: 'string', multiple: true },
    'dry-run': { type: 'boolean' },
    yes: { type: 'boolean', short: 'y' },
    ...EPHEMERAL_OPTIONS,
  },

  async run([location, type = '', id = ''], flags) {
    const durable = openStore(location, flags);
    const ephemeral = openEphemeral(durable, flags);
    const data = new ParticipantData({ type, id }, { ephemeral: ephemeral.store, durable: durable.store });
    const [scopes, dryRun] = [flags.list('scope'), flags.has('dry-run')];
    const preview = (): Promise<EraseReport> =>
      withProgress(
        () => 'Listing',
        () => data.erase({ scopes, dryRun: true }),
      );
    const remove = (only: string[] | undefined): Promise<EraseReport> =>
      withProgress(
        () => 'Erasing',
        () => writingTo({ durable, ephemeral }, () => data.erase({ scopes: only })),
      );
    const askThenRemove = async (): Promise<EraseReport> => {
      const found = await preview();
      // Erasing no scope still scrubs SQLite's files, which an earlier erase may have failed to do.
      if (found.keys.length + found.jobs === 0 && scopes === undefined) return remove([]).then(() => found);
      describe(found, true).forEach(warn);
      if (!(await isConfirmed(`Erase ${type} ${id} for good?`))) throw new Error('nothing was erased');
      return remove(scopes);
    };

    const report = await (dryRun ? preview() : flags.has('yes') ? remove(scopes) : askThenRemove());
    if (report.keys.length + report.jobs + report.ambiguous.length === 0)
      warn(`Nothing was found for type [${type}] and id [${id}].`);
    await (flags.has('json') ? printJson(report) : printLines(describe(report, dryRun)));
    return report.ambiguous.length === 0 && report.unattributed.length === 0;
  },
};
