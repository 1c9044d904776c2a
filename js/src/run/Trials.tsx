import { PhaseBar } from "../parts/basics";
import type { TrialState } from "../state";
import { duration, number } from "../words";
import { type Moment, paceOf, stateAt } from "./moment";
import { stateName, stateWithReason } from "./states";

interface Props {
  trials: TrialState[];
  selected: TrialState | undefined;
  moment: Moment;
  onSelect: (name: string) => void;
}

export function Trials({ trials, selected, moment, onSelect }: Props) {
  const paces = trials.map((trial) => paceOf(moment.finished(trial.iterations)));
  const slowest = Math.max(...paces.map((pace) => pace?.seconds ?? 0));
  const hidden = moment.snapshot.trial_count - moment.snapshot.trials.length;
  return (
    <div class="trials">
      {trials.map((trial, position) => {
        const pace = paces[position];
        const change = stateAt(trial.changes, moment.time);
        const state = change?.state ?? "";
        return (
          <button
            type="button"
            key={trial.name}
            class="trial"
            aria-pressed={trial === selected}
            onClick={() => onSelect(trial.name)}
          >
            <span title={trial.name}>{trial.name}</span>
            <span class={`status ${state}`} title={change && stateWithReason(change)}>
              {stateName(state)}
            </span>
            {pace && state !== "pending" ? (
              <>
                <PhaseBar phases={pace.phases} of={slowest} unit="s" />
                <span class="figure">
                  iteration {number(pace.iteration)} · {duration(pace.seconds)}
                  {pace.reward !== null && ` · return ${number(pace.reward, 1)}`}
                </span>
              </>
            ) : (
              <span class="why muted">
                {state === "pending" && trial.waits_for
                  ? `needs ${trial.waits_for}`
                  : change?.reason}
              </span>
            )}
          </button>
        );
      })}
      {hidden > 0 && <p class="muted">{number(hidden)} earlier trials are in run.iterations.</p>}
    </div>
  );
}
