import { useState } from "preact/hooks";
import type { Send } from "../model";
import { Choice, Code, Header } from "../parts/basics";
import { Findings } from "../parts/Findings";
import type { PlannerState } from "../state";
import { number } from "../words";
import { ClusterPicker, Controls } from "./Controls";
import { Placement, TONES } from "./PlanView";
import { SearchView } from "./SearchView";

function Speed({ estimate }: Pick<PlannerState, "estimate">) {
  if (!estimate) return null;
  const { rate, ratio, measured, beyond } = estimate;
  const figure = number(measured ? rate : Number(rate.toPrecision(2)), 0);
  return (
    <p class={measured ? "speed measured" : "speed estimated"}>
      <b>{measured ? `Measured: ${figure}` : `Estimate: about ${figure}`} env steps/s</b>,{" "}
      {ratio.toFixed(1)}× the original.
      {beyond && ` This reaches beyond what was measured: ${beyond}.`}
    </p>
  );
}

function Actions({ planner, send }: { planner: PlannerState; send: Send }) {
  const [budget, setBudget] = useState(120);
  const cannotMeasure = Boolean(planner.cluster_text) || planner.search?.done === false;
  return (
    <div class="toolbar section">
      <button type="button" disabled={!planner.can_undo} onClick={() => send({ do: "undo" })}>
        Undo
      </button>
      <button
        type="button"
        title="Shrink the config until it starts or, if it does, fill idle cores with env runners."
        onClick={() => send({ do: "fit" })}
      >
        Fit to this cluster
      </button>
      <span class="grow" />
      <button
        type="button"
        title="Time short real runs to find faster settings. It needs the real cluster."
        disabled={cannotMeasure}
        onClick={() => send({ do: "measure", budget })}
      >
        Measure
      </button>
      <select
        aria-label="Time to measure for"
        value={budget}
        onChange={(event) => setBudget(Number(event.currentTarget.value))}
      >
        {[1, 2, 5, 10].map((minutes) => (
          <option key={minutes} value={60 * minutes}>
            up to {minutes} min
          </option>
        ))}
      </select>
    </div>
  );
}

export function PlannerView({ planner, send }: { planner: PlannerState; send: Send }) {
  const { search } = planner;
  return (
    <>
      <Header title={planner.title} tone={TONES[planner.verdict]} headline={planner.headline}>
        <Choice
          label="How it is launched"
          options={[
            ["tune", "Tune", "Tuner(...).fit(): the whole trial is reserved at once."],
            ["build", "build", "config.build_algo(): the main process reserves nothing."],
          ]}
          value={planner.launch}
          onChange={(value) => send({ do: "set", name: "launch", value })}
        />
      </Header>
      {planner.error && (
        <p class="problem" role="alert">
          {planner.error}
        </p>
      )}
      <div class="section workbench">
        <Controls planner={planner} send={send} />
        <div>
          <ClusterPicker planner={planner} send={send} />
          <Placement plan={planner} />
          <Speed estimate={planner.estimate} />
        </div>
      </div>
      <Findings
        findings={planner.findings}
        onFix={(code, position) => send({ do: "fix", code, position })}
      />
      {search && (
        <SearchView search={search}>
          <button
            type="button"
            disabled={search.done && !search.python}
            onClick={() => send({ do: search.done ? "adopt" : "cancel" })}
          >
            {search.done ? "Use the best" : "Cancel"}
          </button>
        </SearchView>
      )}
      <Actions planner={planner} send={send} />
      {planner.python && (
        <div class="section">
          <Code text={planner.python} />
        </div>
      )}
    </>
  );
}
