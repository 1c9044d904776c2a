import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { IterationRow } from "../state";
import { number } from "../words";

export interface Tick {
  /** From 0 at the top to 1. */
  depth: number;
  text: string;
}

interface Props {
  label: string;
  rows: IterationRow[];
  /** Where a row is, from 0 at the left to 1. */
  across: (row: IterationRow, position: number) => number;
  ticks: Tick[];
  values: (row: IterationRow) => string;
  children: ComponentChildren;
}

const MOST_X_TICKS = 5;

/** Axes around a chart of iterations. It tells the values of the one that is pointed at. */
export function Plot({ label, rows, across, ticks, values, children }: Props) {
  const [pointed, setPointed] = useState<number>();
  const places = rows.map(across);
  const position = Math.min(pointed ?? rows.length, rows.length - 1);
  const row = rows[position];
  const readout = row ? `iteration ${number(row.iteration ?? 0)}: ${values(row)}` : "";
  const marked = places.filter((_, at) => at % Math.ceil(rows.length / MOST_X_TICKS) === 0);

  const onPointerMove = (event: PointerEvent & { currentTarget: HTMLElement }) => {
    const frame = event.currentTarget.getBoundingClientRect();
    const distances = places.map((at) => Math.abs(frame.left + at * frame.width - event.clientX));
    setPointed(distances.indexOf(Math.min(...distances)));
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    event.preventDefault();
    setPointed(Math.max(0, position + step));
  };
  return (
    <div class="plot">
      <div class="y" style={{ width: `${Math.max(...ticks.map(({ text }) => text.length))}ch` }}>
        {ticks.map(({ depth, text }) => (
          <span key={text} style={{ top: `${100 * depth}%` }}>
            {text}
          </span>
        ))}
      </div>
      <div
        class="area"
        tabIndex={0}
        role="slider"
        aria-label={label}
        aria-valuenow={row?.iteration ?? 0}
        aria-valuetext={readout}
        title={readout}
        onPointerMove={onPointerMove}
        onPointerLeave={() => setPointed(undefined)}
        onBlur={() => setPointed(undefined)}
        onKeyDown={onKeyDown}
      >
        {ticks.map(({ depth, text }) => (
          <span key={text} class="rule" style={{ top: `${100 * depth}%` }} />
        ))}
        {children}
        {pointed !== undefined && (
          <span class="cursor" style={{ left: `${100 * (places[position] ?? 0)}%` }} />
        )}
      </div>
      <div class="x">
        {marked
          .filter((at, index) => at - (marked[index - 1] ?? -1) > 0.07)
          .map((at) => (
            <span key={at} style={{ left: `${100 * at}%`, translate: `${-100 * at}%` }}>
              {number(rows[places.indexOf(at)]?.iteration ?? 0)}
            </span>
          ))}
      </div>
      <div class="readout">{readout}</div>
    </div>
  );
}
