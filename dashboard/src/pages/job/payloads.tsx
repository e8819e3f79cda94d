import type { ComponentChild, ComponentChildren, RefObject } from 'preact';
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { formatCount } from '../../lib/format';
import { pretty } from '../../lib/json';
import { readable } from '../../lib/terminal';
import { Icon } from '../../ui/icon';

/** A payload may be 16 MiB, far more than a page can lay out while it stays responsive. */
const MAX_SHOWN = 20_000;
const NEAR_END_PX = 8;

const JSON_TOKEN = /("(?:[^"\\]|\\.)*"?)(:)?|[-\w.+]+|[^-"\w.+]+/g;

/** Stored text in a box that scrolls. */
export function Code({
  box,
  children,
}: {
  box?: RefObject<HTMLDivElement | null>;
  children: ComponentChildren;
}) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: what scrolls must be in the keyboard's reach.
    <div ref={box} class="code" tabIndex={0}>
      <pre>{children}</pre>
    </div>
  );
}

/** Shows text that keeps growing. The box stays scrolled to the end, unless the user has scrolled up. */
export function Feed({ text, isCut }: { text: string; isCut: boolean }) {
  const box = useRef<HTMLDivElement>(null);
  const shown = useRef(text);
  const [isAtEnd, setIsAtEnd] = useState(true);
  // Once the start of the text is being dropped, updates pause while the user is scrolled up, or the text would slide
  // away.
  if (isAtEnd || !isCut) shown.current = text;

  useLayoutEffect(() => {
    const element = box.current;
    element?.addEventListener('scroll', () =>
      setIsAtEnd(element.scrollHeight - element.scrollTop - element.clientHeight < NEAR_END_PX),
    );
  }, []);
  useLayoutEffect(() => {
    if (isAtEnd) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [shown.current]);
  const plain = useMemo(() => readable(shown.current), [shown.current]);
  return <Code box={box}>{plain}</Code>;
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
      <Feed text={text.slice(-MAX_SHOWN)} isCut={text.length > MAX_SHOWN} />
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
