import type { ComponentChildren } from "preact";
import { Meter, Unknown } from "../parts/basics";
import type { LaneState, Totals, UsageRow } from "../state";
import { bytes, DOING, number, percent, roleColour } from "../words";
import { type Moment, stateAt } from "./moment";

interface Props {
  role: string;
  lanes: LaneState[];
  /** For a role of which only some lanes were sent. */
  totals?: Totals | null;
  waits: string[];
  marks: Record<string, string | undefined>;
  hasGpus: boolean;
  isTraced: boolean;
  moment: Moment;
  children: ComponentChildren;
}

const TROUBLES = ["dead", "restarting", "stalled", "silent"];

function shownValue(moment: Moment, lane: LaneState, column: keyof UsageRow): number | null {
  if (moment.isAfterwards) return moment.mean(lane.usage, column);
  return moment.reading(lane.usage)?.[column] ?? null;
}

function activity({ moment, waits, marks, isTraced }: Props, lane: LaneState): string {
  const state =
    stateAt(lane.changes, moment.time)?.state ?? (moment.isPresent ? "starting" : "not yet");
  const mark = marks[lane.name];
  if (mark) return mark;
  if (state === "starting" && !moment.isAfterwards) return DOING[moment.phase(lane) ?? ""] ?? state;
  if (state !== "alive") return state;
  if (moment.isAfterwards) return "";
  const phase = isTraced ? moment.phase(lane) : moment.lately(lane);
  if (!phase) return isTraced ? "idle" : "alive";
  return waits.includes(phase) ? "waiting" : (DOING[phase] ?? phase);
}

function commonest(words: string[]): string {
  const times = (word: string) => words.filter((other) => other === word).length;
  const trouble = words.find((word) => TROUBLES.includes(word));
  if (trouble && words.length > 1) return `${times(trouble)} ${trouble}`;
  return words.toSorted((a, b) => times(b) - times(a))[0] ?? "";
}

function Load(props: {
  used: number | null;
  reserved: number;
  unit: string;
  why: string;
  colour: string;
}) {
  const { used, reserved, unit } = props;
  return (
    <>
      <Meter share={(used ?? 0) / (reserved || Math.max(1, used ?? 0))} colour={props.colour} />
      <span class="figure">
        {used === null ? <Unknown why={props.why} /> : <b>{used.toFixed(used < 100 ? 1 : 0)}</b>}
        {` / ${number(reserved)} ${unit}`}
      </span>
    </>
  );
}

export function WorkerRow(props: Props) {
  const { lanes, moment, totals, role } = props;
  const processes = lanes.flatMap((lane) => lane.process ?? []);
  const living = lanes.filter(
    (lane) =>
      moment.isAfterwards ||
      ["starting", "alive"].includes(stateAt(lane.changes, moment.time)?.state ?? ""),
  );
  const sum = (column: keyof UsageRow) => {
    const values = living.map((lane) => shownValue(moment, lane, column));
    const isKnown = values.length > 0 && !values.includes(null);
    return isKnown ? values.reduce<number>((a, b) => a + (b ?? 0), 0) : null;
  };
  const reserved = (key: "cpu_reserved" | "gpu_reserved") =>
    processes.reduce((total, process) => total + process[key], 0);
  const whole = (total: number | null) => (moment.isPresent && !moment.isAfterwards ? total : null);
  const cpu = totals ? whole(totals.cpu_cores) : sum("cpu_cores");
  const memory = totals ? whole(totals.memory_bytes) : sum("memory_bytes");
  const gpuReserved = totals?.gpu_reserved ?? reserved("gpu_reserved");
  const [queueing, gpu, gpuMemory] = (
    ["cpu_wait_cores", "gpu_util", "gpu_memory_bytes"] as const
  ).map((column) => (totals ? null : sum(column)));
  const state = commonest(lanes.map((lane) => activity(props, lane)));
  const only = lanes.length === 1 ? lanes[0] : undefined;
  const why = totals
    ? "With so many workers, the view has only their current total. run.usage has the rest."
    : `There is no recent reading of this process${state ? ` (${state})` : ""}.`;
  const colour = roleColour(role);
  const inMain = only?.is_thread_of_main;
  return (
    <div class="worker" data-role={role}>
      <span
        class="role"
        style={{ "--colour": colour }}
        title={only?.process ? `pid ${only.process.pid} on ${only.process.node}` : undefined}
      >
        {props.children}
      </span>
      <span
        class={TROUBLES.some((word) => state.endsWith(word)) ? "state trouble" : "state"}
        title={only && stateAt(only.changes, moment.time)?.reason}
      >
        {state}
      </span>
      {inMain ? (
        <span class="load muted">a thread of main</span>
      ) : (
        <span
          class={queueing && queueing > 0.5 * lanes.length ? "load cpu starved" : "load cpu"}
          title={`Cores that it would also use if they were free: ${typeof queueing === "number" ? queueing.toFixed(2) : "unknown"}`}
        >
          <Load
            used={cpu}
            reserved={totals?.cpu_reserved ?? reserved("cpu_reserved")}
            unit="CPU"
            why={why}
            colour={colour}
          />
        </span>
      )}
      <span class="memory figure">
        {!inMain && (memory === null ? <Unknown why={why} /> : bytes(memory))}
      </span>
      {props.hasGpus && (
        <span class="gpu figure">
          {typeof gpu === "number" || typeof gpuMemory === "number" || gpuReserved ? (
            <>
              {typeof gpu === "number" ? (
                <b>{percent(gpu)}</b>
              ) : (
                <Unknown why={lanes.find((lane) => lane.gpu_note)?.gpu_note || why} />
              )}
              {` / ${number(gpuReserved)} GPU`}
              {typeof gpuMemory === "number" && ` · ${bytes(gpuMemory)}`}
            </>
          ) : null}
        </span>
      )}
    </div>
  );
}
