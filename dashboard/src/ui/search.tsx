import { useLayoutEffect, useRef } from 'preact/hooks';
import { Icon } from './icon';

interface Props {
  label: string;
  /** The search text in the URL. The field follows it, except while the user is typing. */
  value?: string;
  /** What the field shows, for an owner that keeps track of what is typed. */
  draft?: string;
  /** Is shown in the empty field in place of the label. */
  placeholder?: string;
  onInput?(text: string): void;
  /** Also called when the field is emptied. */
  onSubmit?(text: string): void;
}

export function Search({ label, value = '', draft, placeholder = label, onInput, onSubmit }: Props) {
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    const input = field.current;
    if (input && draft === undefined && !(onInput && input === document.activeElement)) input.value = value;
  }, [value]);

  return (
    <search title={label}>
      <form
        class="search"
        onSubmit={(event) => {
          event.preventDefault();
          onSubmit?.(field.current?.value.trim() ?? '');
        }}
      >
        <Icon name="search" />
        <input
          ref={field}
          type="search"
          name="text"
          aria-label={label}
          placeholder={placeholder}
          value={draft}
          autocomplete="off"
          spellcheck={false}
          onInput={({ currentTarget }) => {
            onInput?.(currentTarget.value);
            if (currentTarget.value === '' && value !== '') onSubmit?.('');
          }}
        />
        <kbd class="wide">/</kbd>
      </form>
    </search>
  );
}
