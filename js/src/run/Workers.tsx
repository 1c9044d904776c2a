import { useState } from "preact/hooks";
import { Choice, Legend, Term } from "../parts/basics";
import type { LaneState, RoleState, TrialState } from "../state";
import { number, PHASES, plural, roleName, STARTING, spanName } from "../words";
import type { Selection } from "./boxes";
import type { Moment } from "./moment";
import type { Track } from "./paint";
import { type Zoom, zoomed } from "./range";
import { Timeline } from "./Timeline";
import { WorkerRow } from "./WorkerRow";

interface Props {
  trial: TrialState;
  moment: Moment;
  /** A word for each worker that a finding is about. */
  marks: Record<string, string | undefined>;
  onSelect: (selection: Selection) => void;
  zoom: Zoom;
  onZoom: (zoom: Zoom) => void;
  dark: boolean;
}

const FOLDED_ABOVE = 6;
const FOLDABLE_ABOVE = 2;
const REMOTE_ROLE = { sample: "env_runner", evaluate: "eval_runner", learn: "learner" };

/** Workers that stay visible in a folded role: those in trouble, and those far from the usual load. */
function outliers(role: RoleState, { moment, marks }: Props): LaneState[] {
  const loads = role.lanes.map((lane) => moment.mean(lane.usage, "cpu_cores") ?? 0);
  const usual = loads.toSorted((a, b) => a - b)[loads.length >> 1] ?? 0;
  return role.lanes
    .filter(
      (lane, position) =>
        marks[lane.name] ||
        Math.abs((loads[position] ?? 0) - usual) > Math.max(0.15, 0.6 * usual) ||
        lane.changes.some(
          ({ state, time }) => time <= moment.time && (state === "dead" || state === "restarting"),
        ),
    )
    .sort((a, b) => +(b.name in marks) - +(a.name in marks))
    .slice(0, 4);
}

const ofPhase = (phase: string): Selection =>
  phase === "build"
    ? { title: "Start-up", phases: STARTING }
    : { title: `All ${spanName(phase)}`, phases: [phase] };

function Toolbar({
  moment,
  zoom,
  onZoom,
  onSelect,
  phases,
  hasWaits,
}: Props & { phases: string[]; hasWaits: boolean }) {
  const anchor = zoom.end === null ? 1 : 0.5;
  return (
    <div class="toolbar">
      <Legend phases={phases} onPick={(phase) => onSelect(ofPhase(phase))}>
        {hasWaits && (
          <span>
            <span class="swatch waiting" />
            <Term of="waiting">waiting</Term>
          </span>
        )}
      </Legend>
      <span class="grow" />
      <span class="toolbar">
        <Choice<number | null | undefined>
          label="Time shown"
          options={[
            [30, "30 s"],
            [300, "5 min"],
            [null, "all"],
          ]}
          value={zoom.end === null ? zoom.length : undefined}
          onChange={(length) => onZoom({ length: length ?? null, end: null })}
        />
        <button
          type="button"
          aria-label="Zoom out"
          onClick={() => onZoom(zoomed(zoom, moment.time, 2, anchor))}
        >
          −
        </button>
        <button
          type="button"
          aria-label="Zoom in"
          onClick={() => onZoom(zoomed(zoom, moment.time, 0.5, anchor))}
        >
          +
        </button>
      </span>
    </div>
  );
}

export function Workers(props: Props) {
  const { trial, moment } = props;
  const [folds, setFolds] = useState<Record<string, boolean>>({});
  const lanes = trial.roles.flatMap((role) => role.lanes);
  const hasGpus = lanes.some(
    (lane) => lane.process?.gpu_reserved || moment.mean(lane.usage, "gpu_memory_bytes") !== null,
  );
  const mainWaits = Object.entries(REMOTE_ROLE)
    .filter(([, remote]) => trial.roles.some(({ role }) => role === remote))
    .map(([phase]) => phase);
  const shared = { moment, marks: props.marks, hasGpus, isTraced: trial.launch !== "unknown" };

  const tracks: Track[] = [];
  const rows = trial.roles.flatMap((role) => {
    const waits = role.role === "main" ? mainWaits : [];
    const isFolded = folds[role.role] ?? role.count > FOLDED_ABOVE;
    const hasHead = role.count > FOLDABLE_ABOVE || role.lanes.length < role.count;
    const single = hasHead && isFolded ? outliers(role, props) : role.lanes;
    const many = plural(role.count, roleName(role.role).replace("env ", ""));
    if (hasHead) tracks.push({ name: many, lanes: isFolded ? role.lanes : [], waits });
    tracks.push(...single.map((lane) => ({ name: lane.name, lanes: [lane], waits })));
    const head = hasHead && (
      <WorkerRow key={role.role} {...shared} {...role} waits={waits}>
        <button
          type="button"
          class="fold"
          aria-expanded={!isFolded}
          title={`${number(role.lanes.length)} of ${number(role.count)} are drawn`}
          onClick={() => setFolds({ ...folds, [role.role]: !isFolded })}
        >
          {isFolded ? "▸" : "▾"} {many}
        </button>
      </WorkerRow>
    );
    const members = single.map((lane) => (
      <WorkerRow key={lane.name} {...shared} role={role.role} lanes={[lane]} waits={waits}>
        <button
          type="button"
          class={hasHead ? "plain member" : "plain"}
          onClick={() => props.onSelect({ title: lane.name, lanes: [lane.name] })}
        >
          <Term of={role.role}>{lane.name}</Term>
        </button>
      </WorkerRow>
    ));
    return [head, ...members];
  });

  const has = (phase: string) =>
    lanes.some((lane) => phase in { ...lane.spans, ...lane.samples, ...moment.openSpans(lane) });
  const present = [...PHASES, "aggregate", "checkpoint"].filter(has);
  if (STARTING.some(has)) present.push("build");
  return (
    <div class={hasGpus ? "section with-gpus" : "section"}>
      <Toolbar {...props} phases={present} hasWaits={mainWaits.length > 0 && present.length > 0} />
      <div class="lanes">
        <div class="workers">
          {rows}
          <div class="footing">
            <Term of="cpu">{moment.isAfterwards ? "mean used" : "used"} / reserved</Term>
          </div>
        </div>
        {/* Shown where the timeline has to go below the rows. */}
        <div class="track-names">
          {tracks.map(({ name }) => (
            <div key={name}>{name}</div>
          ))}
        </div>
        <Timeline {...props} tracks={tracks} />
      </div>
      {trial.launch === "unknown" && (
        <p class="muted">
          {present.length > 0 ? "Phases are inferred from stacks, a few workers at a time. " : ""}
          To see iterations too, use watch(algo), watch(tuner) or %%rlwatch in the job itself.
        </p>
      )}
    </div>
  );
}
