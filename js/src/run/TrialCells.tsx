import type { Mark } from "../state";
import { clock, duration, number } from "../words";
import { type Activity, type Point, secondsOf, type TrialRow } from "./sweep";

export const ACTIVITIES: Activity[] = ["pending", "starting", "running"];
export const SIGNS: Record<string, string | undefined> = {
  stopped: "■",
  failed: "✕",
  exploit: "◆",
  restore: "↻",
};

/** One scale for all rows, so that their curves and bars compare. */
export interface Scale {
  iterations: number;
  low: number;
  high: number;
  from: number;
  to: number;
}

export function scaleOf(rows: TrialRow[], time: number): Scale {
  const points = rows.flatMap((row) => row.curve);
  const values = points.map(([, value]) => value);
  return {
    iterations: Math.max(2, ...points.map(([iteration]) => iteration)),
    low: Math.min(...values),
    high: Math.max(...values),
    from: Math.min(time, ...rows.map((row) => row.stretches[0]?.from ?? time)),
    to: time,
  };
}

export function Curve({ points, scale }: { points: Point[]; scale: Scale }) {
  // Halves, because the difference of two huge values may be infinite.
  const [low, high] = [scale.low / 2, scale.high / 2];
  const place = ([iteration, value]: Point) => {
    const depth = high > low ? (high - value / 2) / (high - low) : 0.5;
    return `${(100 * (iteration - 1)) / (scale.iterations - 1)},${100 * depth}`;
  };
  return (
    <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
      <polyline points={[...points, ...points.slice(-1)].map(place).join(" ")} />
    </svg>
  );
}

export function marksOf(row: TrialRow, time: number): Mark[] {
  const marks = row.trial.marks.filter((mark) => mark.time <= time);
  const { change } = row;
  return change && SIGNS[change.state]
    ? [...marks, { time: change.time, kind: change.state, other: "" }]
    : marks;
}

function markText({ time, kind, other }: Mark): string {
  const what = { exploit: `took over the state of ${other}`, restore: "was restored" }[kind];
  return `At ${clock(time)} it ${what ?? (kind === "stopped" ? "was stopped" : kind)}.`;
}

export function TimeBar({ row, scale }: { row: TrialRow; scale: Scale }) {
  const share = (seconds: number) => `${(100 * seconds) / Math.max(scale.to - scale.from, 1e-3)}%`;
  const times = ACTIVITIES.map((activity) => `${activity} ${duration(secondsOf(row, activity))}`);
  return (
    <span class="life" title={`${times.join(", ")}; iteration ${number(row.iteration)}`}>
      {row.stretches.map(({ activity, from, to }) => (
        <span
          key={from}
          class={activity}
          style={{ left: share(from - scale.from), width: share(to - from) }}
        />
      ))}
      {marksOf(row, scale.to).map((mark) => (
        <span
          key={mark.kind + mark.time}
          class={`sign ${mark.kind}`}
          style={{ left: share(Math.max(0, mark.time - scale.from)) }}
          title={markText(mark)}
        >
          {SIGNS[mark.kind] ?? "•"}
        </span>
      ))}
    </span>
  );
}
