// The outside programs that these tests run.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { PROJECT } from './processes.mjs';
import { aptInstall, requirement, succeeds } from './requirements.mjs';

const VENV = join(PROJECT, '.venv');
const PYTHON_PORT = { name: 'prism-ai-harness', version: '0.2.1' };

export const VENV_PYTHON = join(VENV, 'bin', 'python');
export const LOAD_ILLUMINATE = `require 'Illuminate/Support/autoload.php'; require 'Illuminate/Container/autoload.php';`;

/** One test file alone may use Python, so that two installs never run at once. */
function installPythonPort() {
  const { name, version } = PYTHON_PORT;
  const check = `from importlib.metadata import version; assert version('${name}') == '${version}'`;
  if (succeeds(VENV_PYTHON, '-c', check)) return true;
  if (!succeeds('python3', '-c', 'import ensurepip, sys; assert sys.version_info >= (3, 10)')) return false;
  execFileSync('python3', ['-m', 'venv', VENV]);
  execFileSync(VENV_PYTHON, ['-m', 'pip', 'install', '--quiet', `${name}==${version}`]);
  return true;
}

export const needPhp = requirement('PHP 8.2', aptInstall('php-cli'), () =>
  succeeds('php', '-r', 'exit(PHP_VERSION_ID >= 80200 ? 0 : 1);'),
);
/** Debian installs it outside a user's PATH, under a name that has the version. */
export const phpFpm = () =>
  `/usr/sbin/php-fpm${execFileSync('php', ['-r', 'echo PHP_MAJOR_VERSION, ".", PHP_MINOR_VERSION;'])}`;

export const needFpm = requirement(
  'PHP-FPM and a FastCGI client',
  aptInstall('php-fpm libfcgi-bin'),
  () => succeeds('sh', '-c', 'command -v php && command -v cgi-fcgi') && succeeds(phpFpm(), '--version'),
);
export const needIlluminate = requirement(
  'Illuminate',
  aptInstall('php-illuminate-support php-illuminate-container'),
  () => succeeds('php', '-r', LOAD_ILLUMINATE),
);
export const needComposer = requirement('Composer', aptInstall('composer'), () =>
  succeeds('sh', '-c', 'command -v composer'),
);
export const needPython = requirement('Python 3.10', aptInstall('python3 python3-venv'), installPythonPort);
