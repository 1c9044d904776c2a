import { useEffect, useState } from "preact/hooks";
import type { Link } from "../link";
import type { Send } from "../model";
import { Choice, Code, Header } from "../parts/basics";
import { Findings } from "../parts/Findings";
import { AsOf } from "../parts/Freshness";
import { once } from "../pointer";
import type { PlannerState } from "../state";
import { ClusterPicker, Controls } from "./Controls";
import { Details, Placement, TONES } from "./PlanView";
import { Requests } from "./requests";
import { SearchView } from "./SearchView";

function Speed({ estimate }: Pick<PlannerState, "estimate">) {
  if (!estimate) return null;
  const { headline, measured, details } = estimate;
  return (
    <p class={measured ? "speed measured" : "speed estimated"}>
      <b>{headline}</b> {details.join(" ")}
    </p>
  );
}

function Actions({ planner, requests }: { planner: PlannerState; requests: Requests }) {
  const [budget, setBudget] = useState(120);
  return (
    <div class="toolbar section">
      <Choice
        label="How it is launched"
        options={[
          ["tune", "Tune", "Tuner(...).fit(): the whole trial is reserved at once."],
          ["build", "build_algo()", "config.build_algo(): the main process reserves nothing."],
        ]}
        value={requests.asked("launch")?.value ?? planner.launch}
        onChange={(value) => requests.send({ do: "set", name: "launch", value })}
      />
      <button
        type="button"
        disabled={!planner.can_undo && !requests.isWaiting}
        onClick={() => requests.send({ do: "undo" })}
      >
        Undo
      </button>
      <button
        type="button"
        title="Shrink the config until it starts or, if it does, fill idle cores with env runners."
        onClick={once(() => requests.sendOnce({ do: "fit" }))}
      >
        Resize for this cluster
      </button>
      <span class="grow" />
      <button
        type="button"
        title={planner.cannot_measure || "Time short real runs to find faster settings."}
        disabled={Boolean(planner.cannot_measure)}
        onClick={once(() => requests.sendOnce({ do: "measure", budget }))}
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

/** Each refused text has its error for as long as it stays in its box. */
function Errors({ planner }: { planner: PlannerState }) {
  const errors = new Set([
    ...Object.values(planner.refused).map(({ error }) => error),
    planner.error,
  ]);
  return (
    <>
      {[...errors].filter(Boolean).map((error) => (
        <p key={error} class="problem" role="alert">
          {error}
        </p>
      ))}
    </>
  );
}

function useRequests(planner: PlannerState, send: Send): Requests {
  const [, redraw] = useState<string>();
  const [requests] = useState(
    () =>
      new Requests((request) => {
        redraw(request.id);
        send(request);
      }),
  );
  requests.settle(planner);
  return requests;
}

/** Whether an answer has been awaited for long enough to be worth saying. */
function useIsLate(isWaiting: boolean, answered: number): boolean {
  const [lateAt, setLateAt] = useState<number>();
  useEffect(() => {
    const timer = isWaiting ? setTimeout(() => setLateAt(answered), 1000) : undefined;
    return () => clearTimeout(timer);
  }, [isWaiting, answered]);
  return isWaiting && lateAt === answered;
}

// The controls come before all that can change in height, so that they stay where they are.
export function PlannerView({
  planner,
  send,
  link,
}: {
  planner: PlannerState;
  send: Send;
  link: Link;
}) {
  const { search } = planner;
  const requests = useRequests(planner, send);
  const isLate = useIsLate(requests.isWaiting, planner.answered) && link !== "lost";
  const status = isLate ? (
    <span class="freshness stale" title="Edits wait until the running cell has ended.">
      waiting for the kernel
    </span>
  ) : (
    <AsOf link={link} asOf={planner.as_of} />
  );
  const isCurrent = !isLate && link !== "lost";
  return (
    <>
      <Header
        isSteady
        title={planner.title}
        tone={isCurrent ? TONES[planner.verdict] : "info"}
        headline={planner.headline}
        status={status}
      />
      <fieldset class="editable" disabled={link === "lost"}>
        {planner.has_config && <Actions planner={planner} requests={requests} />}
        <div class="section workbench">
          {planner.has_config ? <Controls planner={planner} requests={requests} /> : <div />}
          <div>
            <ClusterPicker planner={planner} requests={requests} />
            <Errors planner={planner} />
            <Details plan={planner} />
            <p class="next-step">{planner.next_step}</p>
            {planner.note && <p role="status">{planner.note}</p>}
            {planner.shrinks_sweep && (
              <p class="muted">Resizing may drop the searched values that cannot start.</p>
            )}
            <Placement plan={planner} />
            <Speed estimate={planner.estimate} />
          </div>
        </div>
        <Findings
          findings={planner.findings}
          onFix={(code, position, python) =>
            requests.sendOnce({ do: "fix", code, position, python })
          }
        />
        {search && (
          <SearchView
            search={search}
            link={link}
            changes={planner.best_changes}
            onTrade={(python) => requests.sendOnce({ do: "trade", python })}
          >
            <button
              type="button"
              disabled={search.done && planner.best_changes.length === 0}
              onClick={once(() => requests.sendOnce({ do: search.done ? "adopt" : "cancel" }))}
            >
              {search.done ? "Use the best" : "Cancel"}
            </button>
          </SearchView>
        )}
      </fieldset>
      {planner.python && (
        <div class="section">
          <Code text={planner.python} isStale={requests.isWaiting} />
        </div>
      )}
    </>
  );
}
