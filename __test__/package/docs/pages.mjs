import { readdirSync, readFileSync } from 'node:fs';
import { join, sep } from 'node:path';
import { root } from '../project.mjs';

const FENCED = /^```(\w*)\n(.*?)^```$/gms;

export const read = (path) => readFileSync(join(root, path), 'utf8');
export const prose = (page) => read(page).replace(FENCED, '');
export const isScript = ({ kind }) => kind === 'js' || kind === 'ts';

/** The Markdown files under `folder`, as paths from the checkout's root with forward slashes. */
export function pagesIn(folder) {
  const names = readdirSync(join(root, folder), { recursive: true });
  return names.filter((name) => name.endsWith('.md')).map((name) => `${folder}/${name.replaceAll(sep, '/')}`);
}

/**
 * The code blocks of a page, in order. A block has a `file` if its first line is a comment that holds only a file's
 * name. It has an `output` if a `text` block follows it with no prose in between.
 */
export function blocksOf(page) {
  const source = read(page);
  return Array.from(source.matchAll(FENCED), ({ 0: whole, 1: kind, 2: text, index }, nth) => ({
    kind,
    text,
    title: `${page}, block ${nth + 1}`,
    file: text.match(/^(?:\/\/|#) ([\w-]+\.\w+)\n/)?.[1],
    output: source.slice(index + whole.length).match(/^\n+```text\n(.*?)```\n/s)?.[1],
  }));
}

/** The test runner's variables would make an example report to it, and Conveyor's could name a real store. */
export function cleanEnvironment() {
  const inherited = Object.entries(process.env);
  return Object.fromEntries(inherited.filter(([name]) => !/^(npm_|NODE_TEST_|CONVEYOR_)/.test(name)));
}
