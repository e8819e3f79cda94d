import { EVENT_TYPES, type EventFilter, type EventType, type Queue } from '../../api/types';
import { links, navigate } from '../../lib/routes';
import type { Tone } from '../../ui/badge';

export const EVENT_TONES: Record<EventType, Tone> = {
  enqueued: 'teal',
  scheduled: 'violet',
  leased: 'blue',
  completed: 'green',
  retried: 'amber',
  archived: 'red',
  canceled: 'grey',
  released: 'grey',
};

/** The `--queue` and `--type` of `conveyor events`. The server applies them; none chosen means all. */
export function Filters({ filter, queues }: { filter: EventFilter; queues: Queue[] }) {
  const names = [...new Set([...queues.map((queue) => queue.name), ...filter.queues])];
  return (
    <div class="card filters">
      <Chips
        label="Queue"
        options={names}
        chosen={filter.queues}
        onChange={(queues) => navigate(links.events({ ...filter, queues }))}
      />
      <Chips
        label="Event"
        options={EVENT_TYPES}
        chosen={filter.types}
        tone={(type) => EVENT_TONES[type]}
        onChange={(types) => navigate(links.events({ ...filter, types }))}
      />
    </div>
  );
}

interface ChipsProps<T> {
  label: string;
  options: readonly T[];
  chosen: T[];
  tone?(option: T): Tone;
  onChange(chosen: T[]): void;
}

function Chips<T extends string>({ label, options, chosen, tone, onChange }: ChipsProps<T>) {
  const toggle = (option: T) =>
    onChange(chosen.includes(option) ? chosen.filter((other) => other !== option) : [...chosen, option]);
  return (
    <fieldset>
      <legend>{label}</legend>
      <div class="chips">
        <button type="button" class="chip" aria-pressed={chosen.length === 0} onClick={() => onChange([])}>
          All
        </button>
        {options.map((option) => (
          <button
            key={option}
            type="button"
            class={tone ? 'chip dot' : 'chip clipped'}
            data-tone={tone?.(option)}
            aria-pressed={chosen.includes(option)}
            onClick={() => toggle(option)}
          >
            {option}
          </button>
        ))}
      </div>
    </fieldset>
  );
}
