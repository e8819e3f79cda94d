import type { ComponentChild } from 'preact';
import { useMemo } from 'preact/hooks';
import { formatCount, plural } from '../../lib/format';
import { Icon } from '../../ui/icon';
import { Panel } from '../../ui/page';

/** A payload may be 16 MiB, far more than a page can lay out while it stays responsive. */
const MAX_SHOWN = 20_000;

const JSON_TOKEN = /("(?:[^"\\]|\\.)*"?)(:)?|[-\w.+]+|[^-"\w.+]+/g;

export function JsonPanel({ title, value }: { title: string; value: unknown }) {
  const text = useMemo(() => JSON.stringify(value ?? null, null, 2), [value]);
  const coloured = useMemo(() => colour(text.slice(0, MAX_SHOWN)), [text]);
  return (
    <Panel title={title}>
      <pre class="code">{coloured}</pre>
      {text.length > MAX_SHOWN && (
        <div class="panel-foot">
          <span>
            The first {formatCount(MAX_SHOWN)} of {formatCount(text.length)} characters
          </span>
          <button
            type="button"
            class="button small"
            onClick={() => save(`${title.toLowerCase()}.json`, text)}
          >
            <Icon name="download" />
            Download
          </button>
        </div>
      )}
    </Panel>
  );
}

export function Logs({ lines }: { lines: string[] }) {
  return (
    <Panel title="Logs" aside={lines.length > 0 && <span class="muted">{plural(lines.length, 'line')}</span>}>
      {lines.length === 0 ? (
        <p class="panel-body muted">
          Nothing was written with <code>job.log()</code>.
        </p>
      ) : (
        <div class="code logs">
          <pre>{lines.join('\n')}</pre>
        </div>
      )}
    </Panel>
  );
}

function colour(json: string): ComponentChild[] {
  return Array.from(json.matchAll(JSON_TOKEN), ([token, quoted, colon]) => {
    if (quoted) return colon ? token : <span class="json-string">{token}</span>;
    return /^[-\w]/.test(token) ? <span class="json-literal">{token}</span> : token;
  });
}

function save(name: string, text: string): void {
  const href = URL.createObjectURL(new Blob([text], { type: 'application/json' }));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
