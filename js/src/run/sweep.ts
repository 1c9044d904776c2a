// A sweep's rows as they stood at one time, and their order.

import type { Change, SweepState, TrialState } from "../state";
import { type Moment, stateAt } from "./moment";

export type Point = [iteration: number, value: number];
export type Activity = "pending" | "starting" | "running";

export interface Stretch {
  activity: Activity;
  from: number;
  to: number;
}

export interface TrialRow {
  trial: TrialState;
  change: Change | undefined;
  iteration: number;
  reward: number | null;
  score: number | null;
  /** Of its return or, if it reports none, of the sweep's metric. */
  curve: Point[];
  stretches: Stretch[];
}

const ACTIVITIES: Record<string, Activity | undefined> = {
  pending: "pending",
  paused: "pending",
  starting: "starting",
  running: "running",
};

function stretchesOf(changes: Change[], time: number): Stretch[] {
  return changes.flatMap((change, position) => {
    const activity = ACTIVITIES[change.state];
    const to = Math.min(time, changes[position + 1]?.time ?? time);
    return activity && to > change.time ? [{ activity, from: change.time, to }] : [];
  });
}

export function rowOf(trial: TrialState, moment: Moment): TrialRow {
  const reported = moment.finished(trial.results);
  // An algorithm that was built, and a file of an earlier release, have no results of Tune's.
  const rows = reported.length
    ? reported
    : moment.finished(trial.iterations).map((row) => ({ ...row, score: row.episode_return }));
  const column = rows.some((row) => row.episode_return !== null) ? "episode_return" : "score";
  const last = rows.at(-1);
  return {
    trial,
    change: stateAt(trial.changes, moment.time),
    iteration: last?.iteration ?? 0,
    reward: last?.episode_return ?? null,
    score: last?.score ?? null,
    curve: rows
      .map((row): Point => [row.iteration ?? 0, row[column] ?? Number.NaN])
      .filter(([, value]) => Number.isFinite(value)),
    stretches: stretchesOf(trial.changes, moment.time),
  };
}

/** By its last result, as Tune's `get_best_result` goes. */
export function bestOf(rows: TrialRow[], sweep: SweepState | null): TrialRow | undefined {
  const sign = sweep?.mode === "min" ? 1 : -1;
  return rows
    .filter(({ trial, score }) => trial.sweep === sweep?.name && Number.isFinite(score))
    .sort((a, b) => sign * ((a.score ?? 0) - (b.score ?? 0)))[0];
}

export const secondsOf = (row: TrialRow, activity: Activity) =>
  row.stretches
    .filter((stretch) => stretch.activity === activity)
    .reduce((sum, { from, to }) => sum + to - from, 0);

export type SortKey = (row: TrialRow) => string | number | null | undefined;

/** Numbers go by their size, also where they are text. What is unknown comes last either way. */
export function sorted(rows: TrialRow[], key: SortKey, isDescending: boolean): TrialRow[] {
  const isUnknown = (row: TrialRow) => (key(row) ?? "") === "";
  const compare = (a: TrialRow, b: TrialRow) => {
    const difference = Number(key(a)) - Number(key(b));
    if (!Number.isNaN(difference)) return difference;
    return String(key(a)).localeCompare(String(key(b)), "en", { numeric: true });
  };
  const known = rows.filter((row) => !isUnknown(row));
  known.sort((a, b) => (isDescending ? compare(b, a) : compare(a, b)));
  return [...known, ...rows.filter(isUnknown)];
}
