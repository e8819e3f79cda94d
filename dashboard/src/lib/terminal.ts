import ansiRegex from 'ansi-regex';

const ESCAPE_CODES = ansiRegex();
const CONTROL_CHARACTERS = /[^\P{Cc}\t\n\r]/gu;

/**
 * Makes text that was written for a terminal readable in a page. Colour codes and other control characters are dropped.
 * Of a line that was redrawn after a carriage return, as a progress bar is, the last version stays.
 */
export function readable(text: string): string {
  const plain = text.replace(ESCAPE_CODES, '').replace(CONTROL_CHARACTERS, '');
  if (!plain.includes('\r')) return plain;
  return plain
    .split('\n')
    .map((line) => line.split('\r').findLast(Boolean) ?? '')
    .join('\n');
}
