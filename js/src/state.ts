// Made by `make bundle` from rlwidget/ui/state/schema.py, which documents the fields.

export interface CardRow {
  start_s: number;
  end_s: number;
  gpu_reserved: number | null;
  gpu_util: number | null;
  memory_used_bytes: number | null;
}

export interface IterationRow {
  start_s: number;
  end_s: number;
  iteration: number | null;
  count: number | null;
  total_s: number | null;
  sample_s: number | null;
  learn_s: number | null;
  sync_s: number | null;
  replay_s: number | null;
  evaluate_s: number | null;
  other_s: number | null;
  env_steps: number | null;
  episodes: number | null;
  episode_return: number | null;
  eval_return: number | null;
}

export interface LearningRow {
  start_s: number;
  end_s: number;
  iteration: number | null;
  updates: number | null;
  loss: number | null;
  entropy: number | null;
  kl: number | null;
  explained_variance: number | null;
  gradient_norm: number | null;
  lr: number | null;
  weight_checks: number | null;
  weight_changes: number | null;
  acting_changes: number | null;
  steps: number | null;
  is_set_to_train: number | null;
  continuous_actions: number | null;
}

export interface ResultRow {
  start_s: number;
  end_s: number;
  iteration: number | null;
  busy_s: number | null;
  progress: number | null;
  score: number | null;
  episode_return: number | null;
  values: number | null;
  step: number | null;
}

export interface ReturnRow {
  start_s: number;
  end_s: number;
  iteration: number | null;
  episode_return: number | null;
  eval_return: number | null;
}

export interface SpanRow {
  start_s: number;
  end_s: number;
  busy_s: number | null;
  count: number | null;
  steps: number | null;
}

export interface UsageRow {
  start_s: number;
  end_s: number;
  cpu_cores: number | null;
  cpu_wait_cores: number | null;
  memory_bytes: number | null;
  gpu_util: number | null;
  gpu_memory_bytes: number | null;
  process: number | null;
  shared_bytes: number | null;
  children_bytes: number | null;
}

export interface Card {
  uuid: string;
  node: string;
  name: string;
  memory_total: number | null;
  users: Array<string>;
  process_count: number;
  note: string;
  unreserved_share: number;
}

export interface Change {
  time: number;
  state: string;
  reason: string;
}

export interface Mark {
  time: number;
  kind: string;
  other: string;
}

export interface Notice {
  time: number;
  text: string;
  is_fault: boolean;
  is_warning: boolean;
}

export interface Process {
  node: string | null;
  pid: number | null;
  cpu_reserved: number;
  gpu_reserved: number;
  gpu_uuid: string | null;
}

export interface FixState {
  action: string;
  cost: string;
  python: string;
  applies: boolean;
}

export interface FindingState {
  code: string;
  severity: "error" | "warning" | "info";
  message: string;
  headline: string;
  fixes: Array<FixState>;
  trial: string | null;
}

export interface Chip {
  role: string;
  trial: string;
  first: number;
  at: number;
  each: number;
  count: number;
}

export interface ResourceRow {
  resource: string;
  total: number;
  busy: number;
  used: number;
  chips: Array<Chip>;
}

export interface NodeRows {
  name: string;
  alike: number;
  rows: Array<ResourceRow>;
}

export interface Unplaced {
  role: string;
  needs: string;
  trial: string;
  count: number;
}

export interface NodeMap {
  nodes: Array<NodeRows>;
  hidden: number;
  unplaced: Array<Unplaced>;
}

export interface VariantState {
  label: string;
  verdict: "fits" | "waits" | "never" | "invalid";
  needs: string;
  trials: string;
}

export interface PlanState {
  title: string;
  headline: string;
  details: string;
  verdict: "fits" | "waits" | "never" | "invalid";
  launch: string;
  cluster: string;
  read: Array<string>;
  map: NodeMap;
  left_over: string;
  findings: Array<FindingState>;
  variants: Array<VariantState>;
  invalid: Array<string>;
}

export interface CandidateState {
  label: string;
  status: string;
  reason: string;
  best: boolean;
  figure: string;
  phases: Record<string, number> | null;
}

export interface TradeOffState {
  label: string;
  speedup: number;
  change: string;
  python: string;
}

export interface SearchState {
  as_of: number;
  headline: string;
  done: boolean;
  elapsed: number;
  budget: number;
  notes: Array<string>;
  python: string;
  unit: string;
  caption: string;
  candidates: Array<CandidateState>;
  trade_offs: Array<TradeOffState>;
}

export interface EstimateState {
  headline: string;
  measured: boolean;
  details: Array<string>;
}

export interface Refusal {
  text: string;
  error: string;
}

export interface Replies {
  answered: number;
  last_id: string;
  error: string;
  refused: Record<string, Refusal>;
}

export interface PlannerState {
  title: string;
  headline: string;
  details: string;
  verdict: "fits" | "waits" | "never" | "invalid";
  launch: string;
  cluster: string;
  read: Array<string>;
  map: NodeMap;
  left_over: string;
  findings: Array<FindingState>;
  variants: Array<VariantState>;
  invalid: Array<string>;
  answered: number;
  last_id: string;
  error: string;
  refused: Record<string, Refusal>;
  as_of: number;
  settings: Record<string, unknown>;
  has_config: boolean;
  new_stack: boolean;
  cluster_text: string;
  presets: Record<string, string>;
  python: string;
  note: string;
  searched: Array<string>;
  shrinks_sweep: boolean;
  cannot_measure: string;
  can_undo: boolean;
  best_changes: Array<string>;
  next_step: string;
  search: SearchState | null;
  estimate: EstimateState | null;
}

export interface Series<Row> {
  id: number;
  table: string;
  rows: Array<Array<number | null>>;
  /** Never sent: it tells the compiler what the rows decode to. */
  decoded?: Row;
}

export interface FlameTree {
  stacks: Array<[number, number]>;
  nodes: Array<[number, number]>;
  labels: Array<[string, string, string]>;
}

export interface LaneState {
  id: number;
  name: string;
  is_thread_of_main: boolean;
  changes: Array<Change>;
  process: Process | null;
  gpu_note: string;
  usage: Series<UsageRow>;
  spans: Record<string, Series<SpanRow>>;
  samples: Record<string, Array<[number, number, number]>>;
}

export interface Totals {
  cpu_cores: number | null;
  memory_bytes: number | null;
  cpu_reserved: number;
  gpu_reserved: number;
}

export interface RoleState {
  role: string;
  count: number;
  totals: Totals | null;
  lanes: Array<LaneState>;
}

export interface BreakdownRow {
  depth: number;
  kind: string;
  name: string;
  where: string;
  seconds: number;
  share: number;
  mostly: string;
  phase: string;
  profiles: Array<string>;
}

export interface BreakdownState {
  time: number;
  start: number;
  end: number;
  title: string;
  rows: Array<BreakdownRow>;
}

export interface FirstLineState {
  time: number;
  text: string;
  severity: "error" | "warning" | "info" | null;
}

export interface TrialState {
  name: string;
  title: string;
  launch: "tune" | "build" | "unknown";
  changes: Array<Change>;
  note: string;
  sweep: string | null;
  settings: Array<string>;
  marks: Array<Mark>;
  iterations: Series<IterationRow>;
  results: Series<ResultRow>;
  returns: Record<string, Series<ReturnRow>>;
  learning: Record<string, Series<LearningRow>>;
  breakdowns: Array<BreakdownState>;
  first_lines: Array<FirstLineState>;
  roles: Array<RoleState>;
}

export interface SweepState {
  name: string;
  counts: string;
  to_be_made: string;
  settings: Array<string>;
  metric: string;
  mode: string;
  best: string | null;
  is_over: boolean;
}

export interface TrialNews {
  changes: Array<Change>;
  note: string;
  first_lines: Array<FirstLineState>;
}

export interface CardState {
  card: Card;
  readings: Series<CardRow>;
}

export interface PlacementState {
  time: number;
  holds_any: boolean;
  map: NodeMap;
}

export interface PeriodState {
  finding: FindingState;
  since: number;
  until: number | null;
  marks: Record<string, string>;
}

export interface Snapshot {
  sequence: number;
  started_at: number;
  now: number;
  ended: boolean;
  columns: Record<string, Array<string>>;
  trial_count: number;
  trials: Array<TrialState>;
  sweep: SweepState | null;
  placements: Array<PlacementState>;
  cards: Array<CardState>;
  findings: Array<PeriodState>;
  first_lines: Array<FirstLineState>;
  flames: FlameTree;
  notices: Array<Notice>;
}

export interface Tail {
  sequence: number;
  now: number;
  rows: Record<number, Array<Array<number | null>>>;
  open: Record<number, Record<string, number>>;
  news: Record<string, TrialNews>;
  sweep: SweepState | null;
  first_lines: Array<FirstLineState>;
}

export interface Focus {
  trial?: string;
  start?: number;
  end?: number;
}

export interface PlannerRequest {
  do?: "set" | "fix" | "measure" | "undo" | "fit" | "cancel" | "adopt" | "trade";
  id?: string;
  name?: string;
  value?: unknown;
  text?: string;
  code?: string;
  position?: number;
  python?: string;
  budget?: number;
}
