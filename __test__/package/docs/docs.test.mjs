import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join, posix } from 'node:path';
import { test } from 'node:test';
import { root } from '../project.mjs';
import { pagesIn, prose, read } from './pages.mjs';

const captures = (text, pattern) => Array.from(text.matchAll(pattern), ([, captured]) => captured);

function linksOf(page) {
  const relative = captures(prose(page), /\]\(([^)]+)\)/g).filter((link) => !/^\w+:/.test(link));
  return relative.map((link) => {
    const [path, anchor] = link.split('#');
    return { page, link, anchor, target: path === '' ? page : posix.join(posix.dirname(page), path) };
  });
}

/** As GitHub makes them from headings. */
function anchorsOf(page) {
  const headings = captures(prose(page).toLowerCase(), /^#+ (.+)$/gm);
  return headings.map((heading) => heading.replace(/[^\w -]/g, '').replaceAll(' ', '-'));
}

function exportedNames() {
  const declarations = read('index.d.ts');
  const lists = captures(declarations, /^export (?:type )?\{(.*)\}/gm);
  const declared = captures(declarations, /^export declare (?:abstract )?\w+ (\w+)/gm);
  return [...declared, ...captures(lists.join(), /(\w+)/g)];
}

test('every exported name is in the reference, as code', () => {
  const names = exportedNames();
  assert.ok(['Queue', 'Store', 'JobData', 'openStore'].every((name) => names.includes(name)));
  const spans = captures(pagesIn('docs/reference').map(prose).join('\n'), /`([^`\n]+)`/g);
  const documented = new Set(captures(spans.join(), /(\w+)/g));
  assert.deepEqual(
    names.filter((name) => !documented.has(name)),
    [],
  );
});

test('every relative link leads to a file, and to a heading if it names one', () => {
  const links = ['README.md', 'CONTRIBUTING.md', ...pagesIn('docs')].flatMap(linksOf);
  const resolves = ({ target, anchor }) =>
    existsSync(join(root, target)) && (anchor === undefined || anchorsOf(target).includes(anchor));
  assert.ok(links.some(({ anchor }) => anchor !== undefined));
  assert.deepEqual(
    links.filter((link) => !resolves(link)).map(({ page, link }) => `${page}: ${link}`),
    [],
  );
});

test('the README links to every page', () => {
  const linked = linksOf('README.md').map(({ target }) => target);
  assert.deepEqual(
    pagesIn('docs').filter((page) => !linked.includes(page)),
    [],
  );
});
