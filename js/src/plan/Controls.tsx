import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";
import { Term } from "../parts/basics";
import type { PlannerState } from "../state";
import { roleColour } from "../words";
import type { Requests } from "./requests";

type Setting = number | string | boolean | null;

interface Props {
  planner: PlannerState;
  requests: Requests;
}

const STRATEGIES = ["PACK", "SPREAD", "STRICT_PACK", "STRICT_SPREAD"];
const MOST_ROWS = 8;
const SHARES = [0, 0.1, 0.25, 0.5, 1];

/** The next value up or down. Shares of a CPU or GPU take smaller steps below 1. */
export function stepped(value: number, direction: number, isShare: boolean): number {
  if (isShare && (value < 1 || (value === 1 && direction < 0))) {
    const next = direction > 0 ? SHARES.find((s) => s > value) : SHARES.findLast((s) => s < value);
    return next ?? 0;
  }
  return Math.max(0, direction > 0 ? Math.floor(value) + 1 : Math.ceil(value) - 1);
}

/** A text box shows what is being typed, then what was asked or refused, then what Python holds. */
function useBox(
  { planner, requests }: Props,
  name: string,
  held: string,
  read: (text: string) => Setting,
) {
  // Not state: a second click or key may come before the first has been drawn.
  const draft = useRef<string | undefined>(undefined);
  const [, redraw] = useState<string>();
  const refusal = planner.refused[name];
  const text = () => draft.current ?? requests.asked(name)?.text ?? refusal?.text ?? held;
  const commit = (typed: string) => {
    draft.current = undefined;
    requests.send({ do: "set", name, value: read(typed.trim()), text: typed });
  };
  const commitDraft = () => draft.current !== undefined && commit(draft.current);
  const input = {
    value: text(),
    "aria-invalid": refusal !== undefined,
    onInput: (event: Event) => {
      draft.current = (event.currentTarget as HTMLInputElement).value;
      redraw(draft.current);
    },
    onBlur: commitDraft,
    onKeyDown: (event: KeyboardEvent) => {
      // JupyterLab cancels what Enter would do, so no change event follows it.
      if (event.key === "Enter") {
        event.preventDefault();
        commitDraft();
      }
      if (event.key === "Escape" && text() !== held) commit(held);
    },
  };
  return { text, commit, input };
}

const isNumber = (text: string) => text.trim() !== "" && Number.isFinite(Number(text));
const asSetting = (text: string) => (isNumber(text) ? Number(text) : text || null);

function Field({ name, label, ...props }: Props & { name: string; label: string }) {
  const held = String(props.planner.settings[name] ?? "");
  const box = useBox(props, name, held, asSetting);
  const isSearched = props.planner.searched.includes(name);
  const step = (direction: number) => {
    // RLlib's "auto" is one CPU, or none beside a GPU.
    const auto = held === "auto" && !props.planner.settings.num_gpus_per_learner ? 1 : 0;
    const from = Number([box.text(), held].find(isNumber) ?? auto);
    box.commit(String(stepped(from, direction, /pus/.test(name))));
  };
  const onKeyDown = (event: KeyboardEvent) => {
    box.input.onKeyDown(event);
    if (isSearched || (event.key !== "ArrowUp" && event.key !== "ArrowDown")) return;
    event.preventDefault();
    step(event.key === "ArrowUp" ? 1 : -1);
  };
  return (
    <span
      class="field"
      title={isSearched ? `${name} is searched. Typing a value ends that search.` : name}
    >
      <button
        type="button"
        tabIndex={-1}
        disabled={isSearched}
        aria-label={`Fewer: ${label}`}
        onClick={() => step(-1)}
      >
        −
      </button>
      <input
        type="text"
        inputMode="decimal"
        aria-label={label}
        name={name}
        placeholder={name === "evaluation_interval" ? "never" : "varies"}
        {...box.input}
        onKeyDown={onKeyDown}
      />
      <button
        type="button"
        tabIndex={-1}
        disabled={isSearched}
        aria-label={`More: ${label}`}
        onClick={() => step(1)}
      >
        +
      </button>
    </span>
  );
}

function RoleLabel({ of, children }: { of: string; children: ComponentChildren }) {
  return (
    <span class="role" style={{ "--colour": roleColour(of) }}>
      <Term of={of}>{children}</Term>
    </span>
  );
}

export function Controls({ planner, requests }: Props) {
  const { settings, new_stack: newStack } = planner;
  const field = (name: string, label: string) => (
    <Field planner={planner} requests={requests} name={name} label={label} />
  );
  const set = (name: string, value: Setting) => requests.send({ do: "set", name, value });
  const shown = (name: string) => requests.asked(name)?.value ?? settings[name];
  const strategy = String(shown("placement_strategy") ?? "varies");
  return (
    <div class="controls">
      <span />
      <span class="caption">how many</span>
      <span class="caption">CPUs each</span>
      <span class="caption">GPUs each</span>

      <RoleLabel of="main">Main process</RoleLabel>
      <span class="muted">1</span>
      {field("num_cpus_for_main_process", "CPUs for the main process")}
      {newStack ? <span /> : field("num_gpus", "GPUs for the main process")}

      <RoleLabel of="env_runner">Env runners</RoleLabel>
      {field("num_env_runners", "Env runners")}
      {field("num_cpus_per_env_runner", "CPUs per env runner")}
      {field("num_gpus_per_env_runner", "GPUs per env runner")}

      <span class="detail">envs in each</span>
      {field("num_envs_per_env_runner", "Envs per runner")}
      <span class="rest" />

      <RoleLabel of="eval_runner">Eval runners</RoleLabel>
      {field("evaluation_num_env_runners", "Eval runners")}
      {field("num_cpus_per_eval_runner", "CPUs per eval runner")}
      {field("num_gpus_per_eval_runner", "GPUs per eval runner")}

      <span class="detail">every n iterations</span>
      {field("evaluation_interval", "Evaluate every n iterations")}
      <label class="rest">
        <input
          type="checkbox"
          checked={Boolean(shown("evaluation_parallel_to_training"))}
          onChange={(event) => set("evaluation_parallel_to_training", event.currentTarget.checked)}
        />
        in parallel
      </label>

      {newStack && (
        <>
          <RoleLabel of="learner">Learners</RoleLabel>
          {field("num_learners", "Remote learners; 0 learns in the main process")}
          {field("num_cpus_per_learner", "CPUs per learner")}
          {field("num_gpus_per_learner", "GPUs per learner")}

          <RoleLabel of="aggregator">Aggregators</RoleLabel>
          {field("num_aggregator_actors_per_learner", "Aggregators per learner")}
          <span class="rest muted">per learner</span>
        </>
      )}

      <Term of="strategy">Strategy</Term>
      <select
        class="strategy"
        aria-label="Placement strategy"
        disabled={planner.launch === "build"}
        value={strategy}
        onChange={(event) => set("placement_strategy", event.currentTarget.value)}
      >
        {[...new Set([...STRATEGIES, strategy])].map((name) => (
          <option key={name}>{name}</option>
        ))}
      </select>
    </div>
  );
}

export function ClusterPicker(props: Props) {
  const { cluster_text: clusterText, presets } = props.planner;
  const box = useBox(props, "cluster", clusterText, (text) => text || null);
  const chosen = props.requests.asked("cluster")?.text ?? clusterText;
  const preset = Object.keys(presets).find((name) => name === chosen || presets[name] === chosen);
  return (
    <div class="toolbar picker">
      <select
        aria-label="Cluster"
        value={preset ?? (chosen && "typed")}
        onChange={(event) => box.commit(event.currentTarget.value)}
      >
        <option value="">this cluster</option>
        {Object.keys(presets).map((name) => (
          <option key={name}>{name}</option>
        ))}
        <option value="typed" disabled>
          typed
        </option>
      </select>
      {/* A one-line input would lose the lines of a script that is pasted. */}
      <textarea
        rows={Math.min(MOST_ROWS, box.text().trim().split("\n").length)}
        wrap="off"
        spellcheck={false}
        class="grow"
        aria-label="What-if cluster"
        placeholder="What if…  4 x CPU=64 GPU=8, or job.sbatch"
        {...box.input}
      />
    </div>
  );
}
