// A run as it stood at one time. Live, that time is now; in a replay it is the cursor.

import type {
  Change,
  FirstLineState,
  IterationRow,
  LaneState,
  Series,
  Snapshot,
  SweepState,
  Tail,
  TrialState,
} from "../state";
import { decoded, lengthOf, type Timed, total } from "./rows";
import { hasEnded } from "./states";

/** A reading older than this says nothing about the present. */
const STALE_S = 4;

export const stateAt = (changes: Change[], time: number) =>
  changes.findLast((change) => change.time <= time);

const LATELY_S = 8;

export class Moment {
  readonly now: number;
  readonly time: number;
  readonly isPresent: boolean;
  private readonly tail: Tail | null;

  constructor(
    readonly snapshot: Snapshot,
    tail: Tail | null,
    cursor: number | null,
  ) {
    this.tail = tail?.sequence === snapshot.sequence ? tail : null;
    this.now = this.tail?.now ?? snapshot.now;
    this.time = Math.min(cursor ?? this.now, this.now);
    this.isPresent = this.time === this.now;
  }

  /** The run is over and no replay is under way, so "now" means its last moments of work. */
  get isAfterwards(): boolean {
    return this.snapshot.ended && this.isPresent;
  }

  get sweep(): SweepState | null {
    return this.tail?.sweep ?? this.snapshot.sweep;
  }

  /** Those that there were by then, each with what has happened since the snapshot. */
  trials(): TrialState[] {
    return this.snapshot.trials
      .map((trial) => ({ ...trial, ...this.tail?.news[trial.name] }))
      .filter(({ changes }, position) => !position || (changes[0]?.time ?? 0) <= this.time);
  }

  rows<Row>(series: Series<Row>): Row[] {
    const columns = this.snapshot.columns[series.table] ?? [];
    const [rows, added] = [decoded<Row>(columns, series.rows), this.tail?.rows[series.id]];
    return added ? [...rows, ...decoded<Row>(columns, added)] : rows;
  }

  finished<Row extends Timed>(series: Series<Row>): Row[] {
    return this.rows(series).filter((row) => this.isPresent || row.end_s <= this.time);
  }

  byModule<Row extends Timed>(series: Record<string, Series<Row>> = {}) {
    return Object.entries(series).map(([name, one]) => ({ name, rows: this.finished(one) }));
  }

  reading<Row extends Timed>(series: Series<Row>): Row | undefined {
    const row = this.rows(series).findLast(({ start_s }) => start_s <= this.time);
    return row && this.time - row.end_s < Math.max(STALE_S, 2 * lengthOf(row)) ? row : undefined;
  }

  /** The mean of a column over the whole run, by time. */
  mean<Row extends Timed>(series: Series<Row>, column: keyof Row): number | null {
    let [sum, length] = [0, 0];
    for (const row of this.rows(series)) {
      const value = row[column];
      if (typeof value !== "number") continue;
      sum += value * lengthOf(row);
      length += lengthOf(row);
    }
    return length ? sum / length : null;
  }

  openSpans(lane: LaneState): Record<string, number> {
    return (!this.snapshot.ended && this.tail?.open[lane.id]) || {};
  }

  /** Seconds of a phase between two times. */
  busy(lane: LaneState, phase: string, from: number, to: number): number {
    const series = lane.spans[phase];
    let seconds = Math.max(0, to - Math.max(from, this.openSpans(lane)[phase] ?? to));
    for (const row of series ? this.rows(series) : []) {
      const overlap = Math.min(to, row.end_s) - Math.max(from, row.start_s);
      if (overlap > 0) seconds += ((row.busy_s ?? 0) * overlap) / lengthOf(row);
    }
    return seconds;
  }

  /** What it has mostly done of late. Spans that are inferred from stacks come seconds late. */
  lately(lane: LaneState): string | undefined {
    const busy = Object.keys(lane.spans)
      .map((phase) => [phase, this.busy(lane, phase, this.time - LATELY_S, this.time)] as const)
      .filter(([, seconds]) => seconds > 0);
    return busy.sort((a, b) => b[1] - a[1])[0]?.[0];
  }

  /** What it does now, or mostly did in the last moment if its spans are short. */
  phase(lane: LaneState): string | undefined {
    const open = Object.entries(this.openSpans(lane));
    const inBuild = open.length > 1 ? open.filter(([phase]) => phase !== "build") : open;
    const lasting = inBuild.find(([, start]) => this.time - start > 0.05);
    if (lasting) return lasting[0];
    const recent = Object.entries(lane.spans)
      .filter(([, series]) => {
        const row = this.rows(series).findLast(({ start_s }) => start_s <= this.time);
        return row && row.end_s + ((row.count ?? 1) > 1 ? 0.6 : 0) >= this.time;
      })
      .map(([phase]) => [phase, this.busy(lane, phase, this.time - 1, this.time)] as const)
      .sort((a, b) => b[1] - a[1]);
    return recent[0]?.[0] ?? open[0]?.[0];
  }

  /** In Python's order, the most important one first. */
  findings(trial: TrialState | undefined) {
    return this.snapshot.findings
      .filter(({ since, until }) => since <= this.time || (this.isPresent && until === null))
      .filter(({ until }) => until === null || (until > this.time && !this.isPresent))
      .filter(({ finding }) => !finding.trial || finding.trial === trial?.name);
  }

  /** Of things that each hold from a time on, the one that holds. */
  current<One extends { time: number }>(inTurn: One[]): One | undefined {
    return inTurn.findLast(({ time }) => this.isPresent || time <= this.time);
  }

  /** Of a trial or, without one, of the whole run. */
  firstLine(trial?: TrialState): FirstLineState | undefined {
    const ofRun = (this.isPresent && this.tail?.first_lines) || this.snapshot.first_lines;
    return this.current(trial?.first_lines ?? ofRun);
  }

  /** Afterwards, the last placement in which anything was held. */
  placement() {
    const { placements } = this.snapshot;
    const held = this.isAfterwards ? placements.findLast((one) => one.holds_any) : undefined;
    const map = (held ?? this.current(placements))?.map;
    return map && { ...map, unplaced: map.unplaced.filter(({ trial }) => !this.hasEnded(trial)) };
  }

  /** Since the snapshot, which in a large sweep may be several seconds old. */
  private hasEnded(trial: string): boolean {
    const state = stateAt(this.tail?.news[trial]?.changes ?? [], this.time)?.state;
    return state !== undefined && hasEnded(state);
  }
}

export interface Pace {
  iteration: number;
  seconds: number;
  stepsPerSecond: number | null;
}

/** The mean of the last few iterations. The first is warm-up, and counts only while it is alone. */
export function paceOf(iterations: IterationRow[]): Pace | undefined {
  const rows = iterations.slice(iterations.length > 1 ? 1 : 0).slice(-5);
  const last = rows.at(-1);
  if (!last) return undefined;
  return {
    iteration: last.iteration ?? 0,
    seconds: total(rows, "total_s") / total(rows, "count"),
    stepsPerSecond:
      last.env_steps === null ? null : total(rows, "env_steps") / total(rows, "total_s"),
  };
}
