import { execFileSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { RedisSessionStore } from 'prism-harness-native';
import { expect, test } from 'vitest';
import { throwsWith } from '../support/refusals.mjs';
import { scratchDirectory } from '../support/scratch.mjs';
import { freePort } from '../support/server-processes.mjs';
import { freshDatabase, NETWORK_KINDS, openStore, privateServer } from '../support/servers.mjs';
import { proxyTo } from './support/proxy.mjs';

/** An authority, a certificate from it that names only 127.0.0.1, and an unrelated authority. */
function issueCertificates() {
  const cwd = scratchDirectory();
  const issue = (name, options = '') => {
    const key = `-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key`;
    const request = `req -x509 -config empty.cnf -days 2 -subj /CN=${name} ${key} -out ${name}.pem ${options}`;
    execFileSync('openssl', request.split(' '), { cwd, stdio: 'pipe' });
  };
  writeFileSync(join(cwd, 'empty.cnf'), '');
  for (const name of ['authority', 'stranger']) issue(name, '-addext basicConstraints=critical,CA:TRUE');
  issue('server', '-CA authority.pem -CAkey authority.key -addext subjectAltName=IP:127.0.0.1');
  return {
    authority: join(cwd, 'authority.pem'),
    stranger: join(cwd, 'stranger.pem'),
    files: Object.fromEntries(['server.pem', 'server.key'].map((name) => [name, readFileSync(join(cwd, name))])),
  };
}

async function databaseWithTls(kind, files) {
  const tlsPort = await freePort();
  const args = (folder) => {
    const [cert, key] = [`${folder}/server.pem`, `${folder}/server.key`];
    return {
      postgres: ['--ssl=on', `--ssl_cert_file=${cert}`, `--ssl_key_file=${key}`],
      mariadb: [`--ssl-cert=${cert}`, `--ssl-key=${key}`],
      redis: ['--tls-port', tlsPort, '--tls-cert-file', cert, '--tls-key-file', key, '--tls-auth-clients', 'no'],
    }[kind];
  };
  const database = await freshDatabase(kind, await privateServer(kind, { files, args }));
  if (kind !== 'redis') return database;
  const url = database.url.replace('redis:', 'rediss:').replace(`:${database.port}`, `:${tlsPort}`);
  return { ...database, port: tlsPort, url };
}

const putTo = async (database, url) => openStore({ ...database, url }).put('shelf', { label: 'in the clear' });

test.each(NETWORK_KINDS)('%s is reached over TLS only with a certificate that the URL trusts', async (kind) => {
  const { authority, stranger, files } = issueCertificates();
  const proxy = await proxyTo(await databaseWithTls(kind, files));
  const { database } = proxy;
  const { url } = database;

  const trusted = [`${url}?sslrootcert=${authority}`];
  const untrusted = [
    `${url}?sslrootcert=${stranger}`,
    `${url.replace('127.0.0.1', 'localhost')}?sslrootcert=${authority}`,
  ];
  if (kind === 'redis') {
    untrusted.push(url);
  } else {
    trusted.push(`${url}?sslmode=require`, `${url}?sslmode=verify-full&sslrootcert=${authority}`);
    untrusted.push(`${url}?sslmode=verify-full`, `${url}?sslmode=require&sslrootcert=${stranger}`);
  }
  for (const each of trusted) await putTo(database, each);
  for (const each of untrusted) await expect(putTo(database, each), each).rejects.toThrow(/certificate/);
  expect(Buffer.concat(proxy.sent).includes('in the clear')).toBe(false);
});

test.each(NETWORK_KINDS.filter((kind) => kind !== 'redis'))(
  '%s without TLS is refused when the URL asks for it',
  async (kind) => {
    const database = await freshDatabase(kind);
    await expect(putTo(database, `${database.url}?sslmode=require`)).rejects.toThrow(/TLS|SSL/i);
    expect(await openStore({ ...database, url: `${database.url}?sslmode=disable` }).get('shelf')).toBeNull();
  },
);

test.each([
  'redis://127.0.0.1?sslmode=require',
  'redis://127.0.0.1?sslmode=verify-full',
  'rediss://127.0.0.1?sslmode=disable',
])(
  '%s is refused, since only the scheme chooses TLS on Redis',
  (url) => void throwsWith('invalid_argument', () => new RedisSessionStore(url)),
);
