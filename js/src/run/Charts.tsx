import { useState } from "preact/hooks";
import { Meter, Panel, Term, Unknown } from "../parts/basics";
import type { CardState, IterationRow, LearningRow, ReturnRow } from "../state";
import { bytes, duration, number, percent, phaseColour, roleColour } from "../words";
import type { Moment } from "./moment";
import { Plot } from "./Plot";
import { roundValues } from "./range";
import { phasesOf } from "./rows";

const MOST_BARS = 48;
const LEAST_SLOTS = 12;
// Colour-blind safe, and each with dashes of its own.
const MODULE_COLOURS = ["#d9631e", "#8672c9", "#c76ba3", "#d9a400"];
const MODULE_DASHES = ["dashed", "dash-dotted"];

const FIGURES = {
  entropy: "entropy",
  loss: "loss",
  kl: "KL divergence",
  explained_variance: "explained variance",
  gradient_norm: "gradient norm",
  lr: "learning rate",
  updates: "updates",
} as const;
type Figure = keyof typeof FIGURES;

interface Module<Row> {
  name: string;
  rows: Row[];
}

interface Line {
  name: string;
  kind: string;
  colour: string | undefined;
  points: (readonly [iteration: number, value: number])[];
}

export function PhaseChart({ iterations }: { iterations: IterationRow[] }) {
  const rows = iterations.slice(-MOST_BARS);
  const longest = Math.max(...rows.map((row) => (row.total_s ?? 0) / (row.count ?? 1)));
  const slots = Math.max(LEAST_SLOTS, rows.length);
  const ticks = roundValues(0, longest).map((seconds) => ({
    depth: 1 - seconds / longest,
    text: `${number(seconds, 3)} s`,
  }));
  const partsOf = (row: IterationRow) =>
    Object.entries(phasesOf([row])).filter(([, seconds]) => seconds > longest / 500);
  const values = (row: IterationRow) =>
    partsOf(row)
      .map(([phase, seconds]) => `${phase} ${duration(seconds)}`)
      .join(", ");
  return (
    <Panel
      title={
        <>
          Time per <Term of="iteration">iteration</Term>
        </>
      }
    >
      <Plot
        label="Time per iteration"
        rows={rows}
        across={(_, position) => (position + 0.5) / slots}
        ticks={ticks}
        values={values}
      >
        {rows.map((row) => (
          <div key={row.start_s} class="column" style={{ width: `${100 / slots}%` }}>
            {partsOf(row).map(([phase, seconds]) => (
              <span
                key={phase}
                class={`swatch ${phase}`}
                style={{
                  height: `${(100 * seconds) / longest}%`,
                  "--colour": phaseColour(phase),
                }}
              />
            ))}
          </div>
        ))}
      </Plot>
    </Panel>
  );
}

/** From 0 at the top of a plot to 1. An infinite value gets an edge to itself. */
function depthAmong(values: number[]): (value: number) => number {
  const finite = values.filter(Number.isFinite);
  // Halves, because the difference of two huge values may be infinite.
  const [low, high] = [Math.min(...finite) / 2, Math.max(...finite) / 2];
  const top = values.includes(Infinity) ? 0.25 : 0;
  const bottom = values.includes(-Infinity) ? 0.75 : 1;
  return (value) => {
    if (!Number.isFinite(value)) return value > 0 ? 0 : 1;
    return top + (bottom - top) * (high > low ? (high - value / 2) / (high - low) : 0.5);
  };
}

function returnsOf({ episode_return: training, eval_return: evaluation }: IterationRow): string {
  const text = `training ${training === null ? "unknown" : number(training)}`;
  return evaluation === null ? text : `${text}, evaluation ${number(evaluation)}`;
}

function pointsOf<Row extends { iteration: number | null }>(rows: Row[], column: keyof Row) {
  return rows.flatMap((row) => {
    const value = row[column];
    return typeof value === "number" ? [[row.iteration ?? 0, value] as const] : [];
  });
}

function linesOf<Row extends { iteration: number | null }>(
  modules: Module<Row>[],
  column: keyof Row,
): Line[] {
  const lines = modules.map(({ name, rows }, at) => ({
    name,
    kind: `module ${MODULE_DASHES[(at + Math.floor(at / 4)) % 2]}`,
    colour: MODULE_COLOURS[at % 4],
    points: pointsOf(rows, column),
  }));
  return lines.filter((line) => line.points.length);
}

/** A learning rate would read as 0. */
const precisely = (value: number, digits?: number) =>
  value && Math.abs(value) < 0.01 ? value.toExponential(1) : number(value, digits);

function valuesAt(lines: Line[], row: IterationRow): string[] {
  return lines.flatMap(({ name, points }) => {
    const value = points.find(([iteration]) => iteration === row.iteration)?.[1];
    return value === undefined ? [] : `${name} ${precisely(value)}`;
  });
}

function Keys({ lines, digits }: { lines: Line[]; digits: number }) {
  return (
    <>
      {lines.map(({ name, kind, colour, points }) => (
        <span key={kind + name} class={`key ${kind}`} style={{ "--colour": colour }}>
          {name} {precisely(points.at(-1)?.[1] ?? 0, digits)}
        </span>
      ))}
    </>
  );
}

function LinePlot(props: {
  label: string;
  iterations: IterationRow[];
  lines: Line[];
  readout: (row: IterationRow) => string;
}) {
  const { label, iterations, lines, readout } = props;
  const values = lines.flatMap((line) => line.points.map(([, value]) => value));
  const finite = values.filter(Number.isFinite);
  const depth = depthAmong(values);
  const ticks = [
    ...roundValues(Math.min(...finite), Math.max(...finite)),
    ...new Set(values.filter((value) => !Number.isFinite(value))),
  ].map((value) => ({ depth: depth(value), text: precisely(value, 4) }));
  const first = iterations[0]?.iteration ?? 0;
  const span = Math.max(1, (iterations.at(-1)?.iteration ?? 0) - first);
  const place = ([iteration, value]: readonly [number, number]) =>
    `${(100 * Math.max(0, iteration - first)) / span},${100 * depth(value)}`;
  return (
    <Plot
      label={label}
      rows={iterations}
      across={(row) => ((row.iteration ?? 0) - first) / span}
      ticks={ticks}
      values={readout}
    >
      <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">
        {lines.map(({ name, kind, colour, points }) => (
          <path
            key={kind + name}
            class={kind}
            stroke={colour}
            d={`M${points.map(place).join("L")}h0`}
          />
        ))}
      </svg>
    </Plot>
  );
}

function LearningChart(props: { iterations: IterationRow[]; lines: Line[]; name: string }) {
  const { iterations, lines, name } = props;
  const title = (
    <>
      {name[0]?.toUpperCase() + name.slice(1)}
      <Keys lines={lines} digits={3} />
    </>
  );
  return (
    <Panel title={title}>
      <LinePlot
        label={`${name} by iteration`}
        iterations={iterations}
        lines={lines}
        readout={(row) => valuesAt(lines, row).join(", ")}
      />
    </Panel>
  );
}

/** With one figure of learning beside it, if the user picks one. */
export function ReturnChart(props: {
  iterations: IterationRow[];
  modules: Module<ReturnRow>[];
  learning: Module<LearningRow>[];
}) {
  const { iterations, modules, learning } = props;
  const [picked, setPicked] = useState<string>();
  const known = (Object.keys(FIGURES) as Figure[]).filter((one) => linesOf(learning, one).length);
  const figure = known.find((one) => one === picked);
  const ofModules = linesOf(modules, "episode_return");
  const lines = [
    {
      name: "training",
      kind: "training",
      colour: roleColour("env_runner"),
      points: pointsOf(iterations, "episode_return"),
    },
    {
      name: "evaluation",
      kind: "evaluation",
      colour: roleColour("eval_runner"),
      points: pointsOf(iterations, "eval_return"),
    },
    ...ofModules,
  ].filter((line) => line.points.length);
  const title = (
    <>
      <Term of="reward">Return</Term>
      <Keys lines={lines} digits={1} />
      {known.length > 0 && (
        <select
          class="beside"
          aria-label="Figure to draw beside the return"
          value={figure ?? ""}
          onChange={(event) => setPicked(event.currentTarget.value)}
        >
          <option value="">also show…</option>
          {known.map((one) => (
            <option key={one} value={one}>
              {FIGURES[one]}
            </option>
          ))}
        </select>
      )}
    </>
  );
  return (
    <>
      <Panel title={title}>
        {lines.length ? (
          <LinePlot
            label="Return by iteration"
            iterations={iterations}
            lines={lines}
            readout={(row) => [returnsOf(row), ...valuesAt(ofModules, row)].join(", ")}
          />
        ) : (
          <p>
            <Unknown why="RLlib reports a return only once an episode has ended." />: no episode has
            ended.
          </p>
        )}
      </Panel>
      {figure && (
        <LearningChart
          iterations={iterations}
          lines={linesOf(learning, figure)}
          name={FIGURES[figure]}
        />
      )}
    </>
  );
}

function CardRow({ card, readings, moment }: CardState & { moment: Moment }) {
  const [reserved, util, memory] = (["gpu_reserved", "gpu_util", "memory_used_bytes"] as const).map(
    (column) =>
      moment.isAfterwards
        ? moment.mean(readings, column)
        : (moment.reading(readings)?.[column] ?? null),
  );
  const unknown = <Unknown why="The driver does not report it, or there is no recent reading." />;
  const colour = roleColour("learner");
  return (
    <div class="card">
      <span title={card.uuid}>
        {card.name} <span class="muted">on {card.node}</span>
      </span>
      <span class="load">
        <Meter share={util ?? 0} colour={colour} />
        <span>
          {typeof util === "number" ? <b>{percent(util)}</b> : unknown} busy
          {typeof reserved === "number" && `, ${percent(reserved)} reserved`}
        </span>
      </span>
      <span class="load">
        <Meter share={(memory ?? 0) / (card.memory_total ?? 1)} colour={colour} />
        <span>
          {typeof memory === "number" ? bytes(memory) : unknown}
          {card.memory_total ? ` of ${bytes(card.memory_total)}` : " memory"}
        </span>
      </span>
      <span class="muted users">
        {card.users.length ? `Used by ${card.users.join(", ")}. ` : "No watched worker uses it. "}
        {card.note}
      </span>
    </div>
  );
}

export function Cards({ moment }: { moment: Moment }) {
  return (
    <Panel wide title={moment.isAfterwards ? "GPUs, on average" : "GPUs"}>
      {moment.snapshot.cards.map((one) => (
        <CardRow key={one.card.uuid} {...one} moment={moment} />
      ))}
    </Panel>
  );
}
