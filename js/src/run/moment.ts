// A run as it stood at one time. Live, that time is now; in a replay it is the cursor.

import type { Change, Lane, Row, Series, Snapshot, Tail, Trial } from "../state";
import { ITERATION, SPAN } from "../state";
import { DOING, duration, number, PHASES, percent } from "../words";

const SEVERITIES = ["error", "warning", "info"];
/** A reading older than this says nothing about the present. */
const STALE_S = 4;

export const stateAt = (changes: Change[], time: number) =>
  changes.findLast(([at]) => at <= time) ?? changes[0];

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

  rows(series: Series): Row[] {
    const added = this.tail?.rows[series.id];
    return added ? [...series.rows, ...added] : series.rows;
  }

  finished(series: Series): Row[] {
    return this.rows(series).filter((row) => this.isPresent || row[1] <= this.time);
  }

  reading(series: Series): Row | undefined {
    const row = this.rows(series).findLast(([start]) => start <= this.time);
    return row && this.time - row[1] < Math.max(STALE_S, 2 * (row[1] - row[0])) ? row : undefined;
  }

  /** The mean of a column over the whole run, by time. */
  mean(series: Series, column: number): number | null {
    let [sum, length] = [0, 0];
    for (const row of this.rows(series)) {
      const value = row[column];
      if (typeof value !== "number") continue;
      sum += value * (row[1] - row[0]);
      length += row[1] - row[0];
    }
    return length ? sum / length : null;
  }

  openSpans(lane: Lane): Record<string, number> {
    return (!this.snapshot.ended && this.tail?.open[lane.id]) || {};
  }

  /** Seconds of a phase between two times. */
  busy(lane: Lane, phase: string, from: number, to: number): number {
    const series = lane.spans[phase];
    let seconds = Math.max(0, to - Math.max(from, this.openSpans(lane)[phase] ?? to));
    for (const row of series ? this.rows(series) : []) {
      const overlap = Math.min(to, row[1]) - Math.max(from, row[0]);
      if (overlap > 0) seconds += ((row[SPAN.busy] ?? 0) * overlap) / (row[1] - row[0]);
    }
    return seconds;
  }

  /** What it does now, or mostly did in the last moment if its spans are short. */
  phase(lane: Lane): string | undefined {
    const open = Object.entries(this.openSpans(lane));
    const lasting = open.find(([, start]) => this.time - start > 0.05);
    if (lasting) return lasting[0];
    const recent = Object.entries(lane.spans)
      .filter(([, series]) => {
        const row = this.rows(series).findLast(([start]) => start <= this.time);
        return row && row[1] + ((row[SPAN.count] ?? 1) > 1 ? 0.6 : 0) >= this.time;
      })
      .map(([phase]) => [phase, this.busy(lane, phase, this.time - 1, this.time)] as const)
      .sort((a, b) => b[1] - a[1]);
    return recent[0]?.[0] ?? open[0]?.[0];
  }

  findings(trial: Trial | undefined) {
    return this.snapshot.findings
      .filter(({ since, until }) => since <= this.time || (this.isPresent && until === null))
      .filter(({ until }) => until === null || (until > this.time && !this.isPresent))
      .filter((finding) => !finding.trial || finding.trial === trial?.name)
      .sort((a, b) => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity));
  }

  /** Afterwards, the last layout in which anything was held. */
  layout() {
    const { layouts } = this.snapshot;
    const held = this.isAfterwards ? layouts.findLast(([, holdsAny]) => holdsAny) : undefined;
    return (held ?? layouts.findLast(([at]) => at <= this.time) ?? layouts[0])?.[2];
  }
}

export interface Pace {
  iteration: number;
  seconds: number;
  stepsPerSecond: number | null;
  reward: number | null;
  phases: Record<string, number>;
  from: number;
  to: number;
}

/** The mean of the last few iterations. */
export function paceOf(iterations: Row[]): Pace | undefined {
  const rows = iterations.slice(-5);
  const [first, last] = [rows[0], rows.at(-1)];
  if (!first || !last) return undefined;
  const total = (column: number) => rows.reduce((sum, row) => sum + (row[column] ?? 0), 0);
  const count = total(ITERATION.count);
  return {
    iteration: last[ITERATION.number] ?? 0,
    seconds: total(ITERATION.total) / count,
    stepsPerSecond:
      last[ITERATION.steps] === null ? null : total(ITERATION.steps) / total(ITERATION.total),
    reward: last[ITERATION.reward] ?? null,
    phases: Object.fromEntries(
      PHASES.map((phase, offset) => [phase, total(ITERATION.firstPhase + offset) / count]),
    ),
    from: first[0],
    to: last[1],
  };
}

function busyShare(moment: Moment, trial: Trial, role: string, phase: string, pace: Pace) {
  const lanes = trial.roles.find((other) => other.role === role)?.lanes ?? [];
  const busy = lanes.reduce((sum, lane) => sum + moment.busy(lane, phase, pace.from, pace.to), 0);
  return lanes.length ? percent(busy / lanes.length / (pace.to - pace.from)) : undefined;
}

export function paceSentence(moment: Moment, trial: Trial, pace: Pace): string {
  if (trial.family === "async") {
    const sampling = busyShare(moment, trial, "env_runner", "sample", pace);
    const learning = busyShare(moment, trial, "learner", "learn", pace);
    const shares = [
      sampling && `runners sample ${sampling} of the time`,
      learning && `the learner works ${learning} of the time`,
    ];
    const rate = `${number(pace.stepsPerSecond ?? 0, 0)} env steps per second`;
    return `${[rate, ...shares].filter(Boolean).join("; ")}.`;
  }
  const [phase, seconds] = Object.entries(pace.phases).sort((a, b) => b[1] - a[1])[0] ?? ["", 0];
  const share = percent(seconds / pace.seconds);
  return `${duration(pace.seconds)} per iteration, ${share} of it ${DOING[phase]}.`;
}
