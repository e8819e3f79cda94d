import { useLayoutEffect, useState } from 'preact/hooks';
import { stored } from '../lib/storage';

export interface Theme {
  dark: boolean;
  toggle(): void;
}

const override = stored('localStorage', 'theme');
const systemDark = matchMedia('(prefers-color-scheme: dark)');

/** Follows the system's theme, until the user picks the other one. */
export function useTheme(): Theme {
  const [system, setSystem] = useState(systemDark.matches);
  const [choice, setChoice] = useState(override.get);
  const dark = choice ? choice === 'dark' : system;

  useLayoutEffect(() => {
    const update = () => setSystem(systemDark.matches);
    systemDark.addEventListener('change', update);
    return () => systemDark.removeEventListener('change', update);
  }, []);

  useLayoutEffect(() => {
    document.documentElement.dataset.theme = dark ? 'dark' : 'light';
    dispatchEvent(new Event('themechange'));
  }, [dark]);

  function toggle() {
    const other = dark ? 'light' : 'dark';
    const next = dark === system ? other : null;
    override.set(next);
    setChoice(next);
  }

  return { dark, toggle };
}
