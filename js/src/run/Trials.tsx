import { useRef, useState } from "preact/hooks";
import type { TrialState } from "../state";
import { number } from "../words";
import type { Moment } from "./moment";
import { stateName, stateWithReason } from "./states";
import { bestOf, rowOf, type SortKey, secondsOf, sorted, type TrialRow } from "./sweep";
import { ACTIVITIES, Curve, marksOf, type Scale, SIGNS, scaleOf, TimeBar } from "./TrialCells";

const MOST_SETTINGS = 6;
const SHORT_NOTE = 26;

interface Props {
  trials: TrialState[];
  selected: TrialState | undefined;
  moment: Moment;
  onSelect: (name: string) => void;
}

interface Column {
  name: string;
  width: string;
  key: SortKey;
}

const figure = (value: number | null) =>
  value === null ? "" : number(value, Math.abs(value) < 10 ? 3 : 1);

export const settingsText = (names: string[], trial: TrialState) =>
  names
    .flatMap((name, at) => (trial.settings[at] ? `${name}=${trial.settings[at]}` : []))
    .join(", ");

function columnsOf(settings: string[], metric: string): Column[] {
  const setting = (name: string, at: number): Column => ({
    name,
    width: "minmax(0, 3fr)",
    key: (row) => row.trial.settings[at],
  });
  const score: Column = { name: metric, width: "minmax(0, 3fr)", key: (row) => row.score };
  return [
    { name: "trial", width: "minmax(0, 4fr)", key: (row) => row.trial.name },
    ...settings.map(setting),
    { name: "state", width: "88px", key: (row) => row.change?.state },
    { name: "return", width: "150px", key: (row) => row.reward },
    ...(metric ? [score] : []),
    { name: "time", width: "minmax(0, 8fr)", key: (row) => secondsOf(row, "running") },
  ];
}

/** Tune's names differ only at their ends. */
function shortName(name: string, names: string[]): string {
  const stem = name.slice(0, name.lastIndexOf("_") + 1);
  return names.length > 1 && names.every((other) => other.startsWith(stem))
    ? name.slice(stem.length)
    : name;
}

function Cells(props: {
  row: TrialRow;
  settings: string[];
  metric: string;
  note: string;
  scale: Scale;
}) {
  const { row, settings, metric, note, scale } = props;
  const state = row.change?.state ?? "";
  const isInline = !row.curve.length && note.length <= SHORT_NOTE;
  return (
    <>
      {settings.map((name, at) => (
        <span key={name} title={`${name}=${row.trial.settings[at]}`}>
          <span class="label">{name}=</span>
          {row.trial.settings[at]}
        </span>
      ))}
      <span class={`status ${state}`} title={row.change && stateWithReason(row.change)}>
        {stateName(state)}
      </span>
      <span class="curve" title={`iteration ${number(row.iteration)}`}>
        {row.curve.length > 0 && <Curve points={row.curve} scale={scale} />}
        {row.reward !== null && (
          <span>
            <span class="label">return </span>
            {figure(row.reward)}
          </span>
        )}
        {isInline && <span class="muted">{note}</span>}
      </span>
      {metric && (
        <span>
          {row.score !== null && <span class="label">{metric} </span>}
          {figure(row.score)}
        </span>
      )}
      <TimeBar row={row} scale={scale} />
      {note && !isInline && <span class="why muted">{note}</span>}
    </>
  );
}

function Key({ kinds }: { kinds: Set<string> }) {
  return (
    <span class="legend">
      {ACTIVITIES.map((activity) => (
        <span key={activity}>
          <span class="life">
            <span class={activity} />
          </span>
          {activity}
        </span>
      ))}
      {[...kinds].map((kind) => (
        <span key={kind}>
          {SIGNS[kind] ?? "•"} {kind}
        </span>
      ))}
    </span>
  );
}

export function Trials({ trials, selected, moment, onSelect }: Props) {
  const [order, setOrder] = useState<{ name: string; isDescending: boolean }>();
  const { sweep } = moment;
  const settings = sweep?.settings.slice(0, MOST_SETTINGS) ?? [];
  const metric = sweep?.metric ?? "";
  const columns = columnsOf(settings, metric);
  const all = trials.map((trial) => rowOf(trial, moment));
  const sortKey = columns.find(({ name }) => name === order?.name)?.key;
  let rows = order && sortKey ? sorted(all, sortKey, order.isDescending) : all;

  // Rows keep their places while the pointer is on them.
  const held = useRef<string[] | undefined>(undefined);
  const place = ({ trial }: TrialRow) => (held.current?.indexOf(trial.name) ?? 0) >>> 0;
  if (held.current) rows = rows.toSorted((a, b) => place(a) - place(b));

  const [best, scale] = [bestOf(all, sweep), scaleOf(all, moment.time)];
  const names = trials.map(({ name }) => name);
  const hidden = moment.snapshot.trial_count - moment.snapshot.trials.length;
  const kinds = new Set(all.flatMap((row) => marksOf(row, moment.time).map(({ kind }) => kind)));
  const noteOf = ({ trial, change }: TrialRow) =>
    (moment.isPresent && trial.note) || change?.reason || "";
  return (
    <div class="sweep" style={{ "--columns": columns.map(({ width }) => width).join(" ") }}>
      <div class="byline">
        <span class="best-so-far">
          {best &&
            sweep &&
            `★ Best${sweep.is_over && moment.isPresent ? "" : " so far"}: ` +
              `${settingsText(sweep.settings, best.trial) || best.trial.name}, ` +
              `${metric || "return"} ${figure(best.score)}`}
        </span>
        <Key kinds={kinds} />
      </div>
      <div class="trials">
        <div class="heads">
          {columns.map(({ name }) => (
            <button
              type="button"
              class="plain"
              key={name}
              title={`Sort by ${name}`}
              onClick={() =>
                setOrder({ name, isDescending: order?.name === name && !order.isDescending })
              }
            >
              {order?.name === name && (order.isDescending ? "▼ " : "▲ ")}
              {name}
            </button>
          ))}
        </div>
        <div
          onPointerEnter={() => {
            held.current = rows.map(({ trial }) => trial.name);
          }}
          onPointerLeave={() => {
            held.current = undefined;
          }}
        >
          {rows.map((row) => (
            <button
              type="button"
              key={row.trial.name}
              class={row === best ? "trial best" : "trial"}
              aria-pressed={row.trial === selected}
              onClick={() => onSelect(row.trial.name)}
            >
              <span title={row.trial.name}>
                {row === best && "★ "}
                {shortName(row.trial.name, names)}
              </span>
              <Cells
                row={row}
                settings={settings}
                metric={metric}
                note={noteOf(row)}
                scale={scale}
              />
            </button>
          ))}
        </div>
      </div>
      {moment.isPresent && sweep?.to_be_made && (
        <p class="muted to-be-made">+ {sweep.to_be_made}</p>
      )}
      {hidden > 0 && <p class="muted">{number(hidden)} more trials are in run.trials.</p>}
    </div>
  );
}
