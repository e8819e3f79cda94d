import type { ComponentChildren } from 'preact';

export interface Column<Row> {
  title: string;
  /** Classes for the whole column: its width, `number` to align right, `wide` to hide it on a phone, `labelled` to show its title there. */
  class?: string;
  /** Shown in place of the title. */
  head?: ComponentChildren;
  sorted?: 'ascending' | 'descending';
  cell(row: Row): ComponentChildren;
}

interface Props<Row> {
  label: string;
  columns: Column<Row>[];
  rows: readonly Row[];
  rowKey(row: Row): string | number;
}

export function Table<Row>({ label, columns, rows, rowKey }: Props<Row>) {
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
      <tbody>
        {rows.map((row) => (
          <tr key={rowKey(row)}>
            {columns.map((column) => (
              <td key={column.title} class={column.class} data-title={column.title}>
                {column.cell(row)}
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
  return (
    <span class={`clipped ${extra}`} title={text ?? undefined}>
      {text}
    </span>
  );
}
