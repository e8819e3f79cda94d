import type { ComponentChild, ComponentChildren } from 'preact';
import { useMemo } from 'preact/hooks';
import { formatCount } from '../../lib/format';
import { pretty } from '../../lib/json';
import { Icon } from '../../ui/icon';

/** A payload may be 16 MiB, far more than a page can lay out while it stays responsive. */
const MAX_SHOWN = 20_000;

const JSON_TOKEN = /("(?:[^"\\]|\\.)*"?)(:)?|[-\w.+]+|[^-"\w.+]+/g;

/** Stored text in a box that scrolls. With `follow` it stays at its end, unless the reader has scrolled up. */
export function Code({ follow, children }: { follow?: boolean; children: ComponentChildren }) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: what scrolls must be in the keyboard's reach.
    <div class={follow ? 'code follow' : 'code'} tabIndex={0}>
      <pre>{children}</pre>
    </div>
  );
}

/** JSON as it is stored: it is laid out as text and never parsed, so no number is rounded. */
export function Json({ name, json }: { name: string; json: string }) {
  const text = useMemo(() => pretty(json, MAX_SHOWN), [json]);
  const coloured = useMemo(() => colour(text.slice(0, MAX_SHOWN)), [text]);
  return (
    <>
      <Code>{coloured}</Code>
      {text.length > MAX_SHOWN && <Whole shown="first" file={`${name}.json`} text={json} />}
    </>
  );
}

export function Logs({ lines }: { lines: string[] }) {
  const text = lines.join('\n');
  return (
    <>
      <Code follow>{text.slice(-MAX_SHOWN)}</Code>
      {text.length > MAX_SHOWN && <Whole shown="last" file="logs.txt" text={text} />}
    </>
  );
}

function Whole({ shown, file, text }: { shown: 'first' | 'last'; file: string; text: string }) {
  return (
    <div class="panel-foot">
      <span>
        The {shown} {formatCount(MAX_SHOWN)} characters are shown.
      </span>
      <button type="button" class="button small" onClick={() => save(file, text)}>
        <Icon name="download" />
        Download
      </button>
    </div>
  );
}

function colour(json: string): ComponentChild[] {
  return Array.from(json.matchAll(JSON_TOKEN), ([token, quoted, colon]) => {
    if (quoted) return colon ? token : <span class="json-string">{token}</span>;
    return /^[-\w]/.test(token) ? <span class="json-literal">{token}</span> : token;
  });
}

function save(name: string, text: string): void {
  const href = URL.createObjectURL(new Blob([text], { type: 'application/octet-stream' }));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
