import { Icon } from './icon';

interface Props {
  label: string;
  onInput?(text: string): void;
  onSubmit?(text: string): void;
}

export function Search({ label, onInput, onSubmit }: Props) {
  return (
    <search>
      <form
        class="search"
        onSubmit={(event) => {
          event.preventDefault();
          const text = String(new FormData(event.currentTarget).get('text')).trim();
          if (text) onSubmit?.(text);
        }}
      >
        <Icon name="search" />
        <input
          type="search"
          name="text"
          aria-label={label}
          aria-keyshortcuts="/"
          placeholder={label}
          autocomplete="off"
          spellcheck={false}
          onInput={(event) => onInput?.(event.currentTarget.value)}
        />
        <kbd class="wide">/</kbd>
      </form>
    </search>
  );
}
