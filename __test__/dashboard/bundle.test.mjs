import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';

test('the whole dashboard is under 150 kB gzipped', () => {
  const files = JSON.parse(readFileSync(new URL('../../dist/dashboard.json', import.meta.url), 'utf8'));
  assert.deepEqual(Object.keys(files).sort(), ['app.css', 'app.js', 'icon.svg', 'index.html', 'tail.js']);
  const size = Object.values(files).reduce((sum, text) => sum + gzipSync(text).length, 0);
  assert.ok(size < 150_000, `${size} bytes`);
});
