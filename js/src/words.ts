import palette from "../../rlwidget/ui/static/palette.json";

type Table = Record<string, string | undefined>;

export const phaseColour = (phase: string) =>
  (palette.phases as Table)[phase] ?? palette.phases.other;
export const roleColour = (role: string) => (palette.roles as Table)[role] ?? palette.roles.other;

export const PHASES = ["sample", "learn", "sync", "replay", "evaluate", "other"] as const;

export const DOING: Table = {
  sample: "sampling",
  learn: "learning",
  sync: "sending weights",
  replay: "replaying",
  evaluate: "evaluating",
  aggregate: "batching",
  other: "other work",
  checkpoint: "saving",
  start_ray: "starting Ray",
  wait_for_room: "pending",
  import: "importing",
  build: "building",
  make_env: "making env",
  make_model: "building",
  restore: "restoring",
};
/** In the order of drawing: the last ones lie inside `build`. */
export const STARTING = [
  "wait_for_room",
  "import",
  "build",
  "start_ray",
  "make_env",
  "make_model",
  "restore",
];
const SPAN_NAMES: Table = {
  checkpoint: "saving a checkpoint",
  wait_for_room: "waiting for resources",
  make_env: "making envs",
  make_model: "making the model",
  outside: "your code outside train()",
  tune: "Tune's loggers and callbacks",
};
export const spanName = (phase: string) => SPAN_NAMES[phase] ?? DOING[phase] ?? phase;

const ROLES: Record<string, [name: string, short: string] | undefined> = {
  main: ["main process", "main"],
  env_runner: ["env runner", "r"],
  eval_runner: ["eval runner", "e"],
  offline_eval_runner: ["offline eval runner", "o"],
  learner: ["learner", "L"],
  aggregator: ["aggregator", "a"],
};
export const roleName = (role: string) => ROLES[role]?.[0] ?? "other worker";
export const roleLetter = (role: string) => ROLES[role]?.[1] ?? "x";

export const MEANING: Table = {
  main: "Runs the training loop, and learns too unless there are remote learners.",
  env_runner: "A process that steps copies of the env to collect experience.",
  eval_runner: "A process that plays episodes only to score the policy.",
  offline_eval_runner: "A process that scores the policy on recorded data.",
  learner: "Updates the model from the collected experience.",
  aggregator: "Turns episodes into batches for IMPALA's or APPO's learner.",
  sample: "Stepping the envs to collect experience.",
  learn: "Updating the model.",
  training: "All of the iterations.",
  sync: "Sending new weights to the runners.",
  replay: "Storing and drawing experience in the replay buffer.",
  evaluate: "Playing episodes to score the policy.",
  aggregate: "Turning episodes into batches.",
  other: "Everything else: metrics, callbacks, Ray's own work.",
  waiting: "The main process waits while other workers do this.",
  bundle: "What Ray sets aside for one worker. It is bookkeeping: nothing is pinned to a core.",
  cpu: "Cores really used, against the CPUs that Ray has reserved for it.",
  iteration: "One call of train(): sample, learn, sync, and sometimes evaluate.",
  reward: "The mean total reward of recent episodes. Higher is better.",
  checkpoint: "Writing the algorithm's state to disk.",
  build: "Starting Ray, waiting for resources, importing, making envs and models, and restoring.",
  flame: "A box is as wide as the time in that function, and is called by the box above it.",
  env_step: "The env's own step().",
  env_reset: "The env's own reset().",
  callbacks: "Your callbacks for episodes and samples.",
  read_data: "Waiting for Ray Data to deliver the next batch.",
  learner_connectors: "Turning episodes into a batch for training.",
  forward: "The model's pass over a minibatch, and the loss.",
  backward: "Working out the gradients.",
  optimiser: "Clipping the gradients and changing the weights.",
  inference: "The model choosing actions.",
  connectors: "RLlib preparing observations for the model and actions for the env.",
  iterations: "The calls of train().",
  between: "From the end of one train() to the start of the next.",
  transfer: "Serializing the runners' episodes and sending them to the main process.",
  tune: "The trial waits while Tune logs its result and decides what to do next.",
  gc: "Python's garbage collector.",
  itself: "This function without the functions of yours that it calls.",
  function: "Your code, with the libraries that it calls.",
  unknown: "Time that rlwidget could not attribute to anything.",
  rest: "RLlib keeping track of episodes, minibatches and metrics.",
  strategy:
    "How Tune spreads a trial's bundles over nodes. With a STRICT one, the trial stays pending if Ray cannot follow it.",
};

export function number(value: number, digits = 2): string {
  const isHuge = Number.isFinite(value) && Math.abs(value) >= 1e12;
  if (isHuge) return value.toExponential(2).replace(/\.?0*e/, "e");
  return value.toLocaleString("en-US", { maximumFractionDigits: digits });
}
export const plural = (count: number, noun: string) =>
  `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share: number) => `${Math.round(100 * share)}%`;
export const bytes = (count: number) =>
  count >= 1e9 ? `${(count / 1e9).toFixed(1)} GB` : `${Math.round(count / 1e6)} MB`;

export function duration(seconds: number): string {
  if (seconds < 0.995) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 100) return `${seconds.toFixed(1)} s`;
  return seconds < 6000 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

/** A time since the start, as "42 s", "3:05" or "1:03:05". */
export function clock(seconds: number, digits = 0): string {
  if (seconds < 60) return `${seconds.toFixed(digits)} s`;
  const rounded = Number(seconds.toFixed(digits));
  const rest = (rounded % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  const minutes = Math.floor(rounded / 60);
  if (minutes < 60) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

/** On the reader's clock, with the date unless that is today. */
export function timeOfDay(unixTime: number): string {
  const then = new Date(1000 * unixTime);
  const isToday = then.toDateString() === new Date().toDateString();
  return isToday ? then.toLocaleTimeString() : then.toLocaleString();
}
