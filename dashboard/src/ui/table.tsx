import type { ComponentChildren } from 'preact';
import { readable } from '../lib/terminal';
import { useSteadyRows } from './steady-rows';

export interface Column<Row> {
  title: string;
  /** Classes for the whole column: its width, `number` to align right, `wide` to hide it on a phone, `labelled` to show its title there. */
  class?: string;
  /** Shown in place of the title. */
  head?: ComponentChildren;
  sorted?: 'ascending' | 'descending';
  /** `rows` are all the rows as they are on the screen. */
  cell(row: Row, rows: readonly Row[]): ComponentChildren;
}

interface Props<Row> {
  label: string;
  columns: Column<Row>[];
  rows: readonly Row[];
  rowKey(row: Row): string | number;
}

export function Table<Row>({ label, columns, rows: live, rowKey }: Props<Row>) {
  const { rows, hasLeft, listeners } = useSteadyRows(live, rowKey);
  return (
    <table aria-label={label}>
      <thead>
        <tr>
          {columns.map((column) => (
            <th key={column.title} scope="col" class={column.class} aria-sort={column.sorted}>
              {column.head ?? <span>{column.title}</span>}
            </th>
          ))}
        </tr>
      </thead>
      <tbody {...listeners}>
        {rows.map((row) => (
          <tr
            key={rowKey(row)}
            class={hasLeft(row) ? 'left' : undefined}
            title={hasLeft(row) ? 'This has left the list' : undefined}
          >
            {columns.map((column) => (
              <td key={column.title} class={column.class} data-title={column.title}>
                {column.cell(row, rows)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** One line of users' text, cut to fit, with the whole as its tooltip. */
export function Clipped({ text, class: extra = '' }: { text: string | null; class?: string }) {
  const shown = text === null ? undefined : readable(text);
  return (
    <span class={`clipped ${extra}`} title={shown}>
      {shown}
    </span>
  );
}
