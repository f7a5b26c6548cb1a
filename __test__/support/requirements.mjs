import { spawnSync } from 'node:child_process';

export const succeeds = (command, ...args) => spawnSync(command, args).status === 0;

export const aptInstall = (packages) => `sudo apt-get install ${packages}`;

/** Gives a function that skips the calling test, with the remedy, if the probe fails. In CI it fails the test. */
export function requirement(name, remedy, probe) {
  let isMet;
  return (context) => {
    if ((isMet ??= probe())) return;
    const advice = `This test needs ${name}: ${remedy}`;
    if (process.env.CI) throw new Error(advice);
    console.warn(advice);
    context.skip(advice);
  };
}

export const needSizeLimit = requirement('prlimit', aptInstall('util-linux'), () =>
  succeeds('prlimit', '--fsize=262144', 'true'),
);

export const isRoot = process.getuid?.() === 0;
