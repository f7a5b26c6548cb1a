import { existsSync, mkdirSync, realpathSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';

/** An environment whose PATH has no compiler, and that inherits no settings from a surrounding `npm test`. */
export function bareEnvironment(home) {
  const bin = join(home, 'bin');
  mkdirSync(bin);
  symlinkSync(process.execPath, join(bin, 'node'));
  for (const program of ['npm', 'sh']) {
    const candidates = process.env.PATH.split(delimiter).map((folder) => join(folder, program));
    symlinkSync(realpathSync(candidates.find((path) => existsSync(path))), join(bin, program));
  }
  return { PATH: bin, HOME: home, npm_config_offline: 'true', npm_config_update_notifier: 'false' };
}
