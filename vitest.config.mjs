import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['__test__/**/*.test.{ts,mjs}'],
    globalSetup: '__test__/support/global-setup.mjs',
    testTimeout: 60_000,
    hookTimeout: 120_000,
    // Node loads the built package itself, as it does for users.
    server: { deps: { external: [/\/dist\/[\w-]+\.m?js$/] } },
  },
});
