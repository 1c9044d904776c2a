// The stretch of time that the timeline shows.

export type Range = [from: number, to: number];
/** `end` is null while it follows the run; `length` is null for the whole run. */
export interface Zoom {
  length: number | null;
  end: number | null;
}

const SHORTEST_S = 0.05;

export function rangeOf({ length, end }: Zoom, time: number): Range {
  const shown = length ?? Math.max(time, 1);
  const to = Math.max(end ?? time, shown);
  return [to - shown, to];
}

function settled(length: number, end: number, time: number): Zoom {
  return { length, end: end >= time ? null : Math.max(end, length) };
}

export function panned(zoom: Zoom, time: number, share: number): Zoom {
  const [from, to] = rangeOf(zoom, time);
  return settled(to - from, to + share * (to - from), time);
}

/** Keeps the time at `anchor`, a share of the width, where it is. */
export function zoomed(zoom: Zoom, time: number, factor: number, anchor: number): Zoom {
  const [from, to] = rangeOf(zoom, time);
  const length = Math.max(SHORTEST_S, (to - from) * factor);
  if (factor > 1 && length >= time) return { length: null, end: null };
  const fixed = Math.min(time, from + anchor * (to - from));
  return settled(length, fixed + (1 - anchor) * length, time);
}

const STEPS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600];

export function ticks([from, to]: Range, most: number): number[] {
  const least = (to - from) / Math.max(1, most);
  const step = STEPS.find((candidate) => candidate >= least) ?? Math.ceil(least / 3600) * 3600;
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step) - first + 1 }, (_, i) => (first + i) * step);
}

/** Two to five round values from `low` to `high`, for an axis. */
export function roundValues(low: number, high: number): number[] {
  if (!(high > low)) return high === low ? [low] : [];
  const least = high / 4.5 - low / 4.5;
  const unit = 10 ** Math.floor(Math.log10(least));
  const step = unit * ([1, 2, 2.5, 5].find((factor) => factor * unit >= least) ?? 10);
  const first = Math.ceil(low / step);
  const count = Math.min(5, Math.floor(high / step) - first + 1);
  return Array.from({ length: count }, (_, position) => (first + position) * step + 0);
}
