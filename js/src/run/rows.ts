// Rows arrive as lists of values, and get their columns' names here.

import type { IterationRow, SpanRow } from "../state";
import { PHASES } from "../words";

export type Timed = Pick<SpanRow, "start_s" | "end_s">;
type Values = Array<number | null>[];

// The view is drawn many times from one snapshot.
const known = new WeakMap<Values, unknown[]>();

export function decoded<Row>(columns: string[], values: Values): Row[] {
  let rows = known.get(values);
  if (!rows) {
    rows = values.map((listed) => {
      const row: Record<string, unknown> = {};
      columns.forEach((name, position) => {
        row[name] = listed[position];
      });
      return row;
    });
    known.set(values, rows);
  }
  return rows as Row[];
}

export const lengthOf = (row: Timed) => row.end_s - row.start_s;

/** Seconds per iteration in each phase, over these rows. */
export function phasesOf(rows: IterationRow[]): Record<string, number> {
  const count = total(rows, "count");
  return Object.fromEntries(PHASES.map((phase) => [phase, total(rows, `${phase}_s`) / count]));
}

export const total = (rows: IterationRow[], column: keyof IterationRow) =>
  rows.reduce((sum, row) => sum + (row[column] ?? 0), 0);
