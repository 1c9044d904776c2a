import { useEffect, useState } from "preact/hooks";
import type { Link } from "../link";
import type { Send } from "../model";
import { Header, Mark, Panel, Term } from "../parts/basics";
import { Findings } from "../parts/Findings";
import { Freshness } from "../parts/Freshness";
import { Nodes } from "../parts/Nodes";
import type { Change, FirstLineState, Snapshot, SweepState, Tail, TrialState } from "../state";
import { clock, duration, number, timeOfDay } from "../words";
import { Breakdown } from "./Breakdown";
import type { Selection } from "./boxes";
import { Cards, PhaseChart, ReturnChart } from "./Charts";
import { Flame } from "./Flame";
import { Moment, type Pace, paceOf, stateAt } from "./moment";
import { Replay } from "./Replay";
import { rangeOf, type Zoom } from "./range";
import { hasEnded, stateName, stateWithReason } from "./states";
import { settingsText, Trials } from "./Trials";
import { Workers } from "./Workers";

interface Props {
  snapshot: Snapshot;
  tail: Tail | null;
  send: Send;
  dark: boolean;
  link: Link;
}

function subtitle(moment: Moment, trial: TrialState | undefined, pace: Pace | undefined): string {
  const state = trial && stateAt(trial.changes, moment.time)?.state;
  return [
    trial?.title || trial?.name || "rlwidget",
    pace && `iteration ${number(pace.iteration)}`,
    pace && `${duration(pace.seconds)} each`,
    typeof pace?.stepsPerSecond === "number" && `${number(pace.stepsPerSecond, 0)} env steps/s`,
    state && state !== "running" && stateName(state),
  ]
    .filter(Boolean)
    .join(" · ");
}

function headed(line: FirstLineState | undefined, title: string) {
  return { headline: line?.text ?? "", tone: line?.severity ?? undefined, title };
}

/** Where an alarm has the first line, the counts go below it. */
function ofSweep(moment: Moment, { counts }: SweepState) {
  const line = moment.firstLine();
  const hasCounts = !moment.isPresent || line?.text.startsWith(counts.split(":")[0] ?? "");
  return headed(line, hasCounts ? (moment.trials().at(-1)?.title ?? "") : counts);
}

function Status({ moment, link }: { moment: Moment; link: Link }) {
  const { started_at: startedAt, ended } = moment.snapshot;
  if (!ended) return <Freshness link={link} asOf={startedAt + moment.now} />;
  return (
    <span class="freshness">
      recorded {timeOfDay(startedAt)} · {duration(moment.now)}
    </span>
  );
}

function Reason({ change }: { change: Change | undefined }) {
  if (!change?.reason) return null;
  return (
    <p class="notice reason">
      <Mark tone={change.state === "failed" ? "error" : "info"} />
      <span>
        At {clock(change.time)}, {stateWithReason(change)}
      </span>
    </p>
  );
}

function Notices({ moment }: { moment: Moment }) {
  const notices = moment.snapshot.notices.filter(({ time }) => time <= moment.time);
  const shown = notices.filter(({ is_fault }, at) => is_fault || at >= notices.length - 3);
  return (
    <>
      {shown.map(({ time, text, is_fault: isFault }) => (
        <p key={time + text} class={isFault ? "problem notice" : "notice"}>
          <Mark tone={isFault ? "warning" : "info"} />
          <span>
            {isFault ? "rlwidget: " : `At ${clock(time)}: `}
            {text}
          </span>
        </p>
      ))}
    </>
  );
}

/** One of several trials that has ended is shown over its own stretch of time. */
function usualZoom(moment: Moment, trial: TrialState | undefined): Zoom {
  const last = trial && stateAt(trial.changes, moment.time);
  const start = trial?.changes.find(({ state }) => state !== "pending")?.time;
  if (last && start !== undefined && hasEnded(last.state) && last.time > start) {
    return { length: last.time - start, end: last.time };
  }
  return { length: moment.isAfterwards ? null : 30, end: null };
}

export function RunView({ snapshot, tail, send, dark, link }: Props) {
  const [cursor, setCursor] = useState<number | null>(null);
  const [chosen, setChosen] = useState<string>();
  const [ownZoom, setZoom] = useState<Zoom>();
  const [selection, setSelection] = useState<Selection>();
  const moment = new Moment(snapshot, tail, cursor);

  const trials = moment.trials();
  const inState = (state: string) => (trial: TrialState) =>
    stateAt(trial.changes, moment.time)?.state === state;
  const trial =
    trials.find(({ name }) => name === chosen) ??
    trials.findLast((other) => other.launch === "build" && inState("running")(other)) ??
    trials.find(inState("running")) ??
    trials.find(inState("starting")) ??
    trials.find(({ name }) => name === moment.sweep?.best) ??
    trials.findLast(({ roles }) => roles.length) ??
    trials[0];

  const zoom = ownZoom ?? usualZoom(moment, trials.length > 1 ? trial : undefined);
  const choose = (name: string) => {
    setChosen(name);
    setZoom(undefined);
  };

  // Python answers with finer data, but only once no cell is running.
  const [start, end] = zoom.end === null ? [] : rangeOf(zoom, moment.time);
  useEffect(() => {
    if (link === "lost" || (chosen === undefined && ownZoom === undefined)) return;
    const timer = setTimeout(() => send({ trial: chosen, start, end }), 300);
    return () => clearTimeout(timer);
  }, [chosen, start, end]);

  const iterations = trial ? moment.finished(trial.iterations) : [];
  const pace = paceOf(iterations);
  const [modules, learning] = [moment.byModule(trial?.returns), moment.byModule(trial?.learning)];
  const periods = moment.findings(trial);
  const marks = Object.assign({}, ...periods.map((period) => period.marks));
  const placement = moment.placement();
  const breakdown = trial && moment.current(trial.breakdowns);
  const hasSweep = trials.length > 1 || (trial && trial.launch !== "build");
  const isCutOff = link === "lost" && !snapshot.ended;
  const { sweep } = moment;
  const about = [
    sweep && trial && settingsText(sweep.settings, trial),
    subtitle(moment, trial, pace),
  ];
  const ofTrial = headed(moment.firstLine(trial), about.filter(Boolean).join(" · "));
  return (
    <div class={isCutOff ? "cut-off" : undefined}>
      <Header
        isSteady
        {...(sweep ? ofSweep(moment, sweep) : ofTrial)}
        status={<Status moment={moment} link={link} />}
      />
      {/* Above all that the cursor changes, so that the slider stays under the pointer. */}
      {snapshot.ended && trial && (
        <Replay length={moment.now} cursor={cursor} onCursor={setCursor} />
      )}
      <Notices moment={moment} />
      {hasSweep && <Trials trials={trials} selected={trial} moment={moment} onSelect={choose} />}
      {sweep && trial && (
        <div class="chosen">
          <Header isSteady {...ofTrial} />
        </div>
      )}
      <Reason change={trial && stateAt(trial.changes, moment.time)} />
      {trial && trial.roles.length > 0 && (
        <Workers
          trial={trial}
          moment={moment}
          marks={marks}
          zoom={zoom}
          onZoom={setZoom}
          onSelect={setSelection}
          dark={dark}
        />
      )}
      {trial && selection && (
        <Flame
          trial={trial}
          moment={moment}
          selection={selection}
          onClose={() => setSelection(undefined)}
        />
      )}
      {placement?.nodes.length || pace || breakdown ? (
        <div class="section panels">
          {breakdown && <Breakdown breakdown={breakdown} onSelect={setSelection} />}
          {pace && <PhaseChart iterations={iterations} />}
          {pace && <ReturnChart iterations={iterations} modules={modules} learning={learning} />}
          {placement && placement.nodes.length > 0 && (
            <Panel
              wide
              title={
                <>
                  <Term of="bundle">Bundles</Term> on nodes{moment.isAfterwards && ", at the end"}
                </>
              }
            >
              <Nodes map={placement} trial={trial?.name} />
            </Panel>
          )}
          {snapshot.cards.length > 0 && <Cards moment={moment} />}
        </div>
      ) : null}
      <Findings
        findings={periods.map(({ finding }) => finding)}
        onFlame={() => setSelection({ title: "All workers" })}
      />
    </div>
  );
}
