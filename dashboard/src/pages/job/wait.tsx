import type { ComponentChildren } from 'preact';
import { Icon, type IconName } from '../../ui/icon';

/** One row of the panel "Waiting for". */
export function Wait({ icon, children }: { icon: IconName; children: ComponentChildren }) {
  return (
    <li>
      <Icon name={icon} />
      {children}
    </li>
  );
}
