// What Python sends. `rlwidget/ui/*_state.py` makes these.

export interface Model {
  get(name: string): string | undefined;
  on(event: string, listener: () => void): void;
  off(event: string, listener: () => void): void;
  send(message: unknown): void;
}
export type Send = (message: Record<string, unknown>) => void;

export interface Finding {
  code: string;
  severity: "error" | "warning" | "info";
  message: string;
  fixes: { summary: string; python: string; applies: boolean }[];
  trial?: string | null;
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
  chips: Chip[];
}
export interface NodeMap {
  nodes: { name: string; alike: number; rows: ResourceRow[] }[];
  hidden: number;
  unplaced: { role: string; needs: string; trial: string; count: number }[];
}

export type Verdict = "fits" | "waits" | "never" | "invalid";
export interface Plan {
  title: string;
  headline: string;
  verdict: Verdict;
  launch: string;
  cluster: string;
  map: NodeMap;
  room: string;
  findings: Finding[];
  variants: { label: string; verdict: Verdict; needs: string }[];
}
export type Setting = number | string | boolean | null;
export interface Planner extends Plan {
  settings: Record<string, Setting>;
  newStack: boolean;
  clusterText: string;
  presets: Record<string, string>;
  python: string;
  canUndo: boolean;
  error: string;
  answered: number;
  search: Search | null;
  estimate: { rate: number; ratio: number; measured: boolean; beyond: string } | null | false;
}

export interface Search {
  headline: string;
  done: boolean;
  elapsed: number;
  budget: number;
  notes: string[];
  python: string;
  candidates: {
    label: string;
    status: string;
    reason: string;
    best: boolean;
    rate: number | null;
    phases: Record<string, number> | null;
  }[];
}

/** Start, end, then the columns of its layout in `recording/model.py`. Unknown is null. */
export type Row = [number, number, ...(number | null)[]];
export interface Series {
  id: number;
  rows: Row[];
}
export const SPAN = { busy: 2, count: 3 } as const;
export const USAGE = { cpu: 2, wait: 3, memory: 4, gpu: 5, gpuMemory: 6 } as const;
export const CARD = { reserved: 2, util: 3, memory: 4 } as const;
export const ITERATION = {
  number: 2,
  count: 3,
  total: 4,
  firstPhase: 5,
  steps: 11,
  reward: 13,
  evalReward: 14,
} as const;

export type Change = [time: number, state: string, reason: string];
export interface Lane {
  id: number;
  name: string;
  changes: Change[];
  process: { node: string; pid: number; cpu_reserved: number; gpu_reserved: number } | null;
  gpuNote: string;
  usage: Series;
  spans: Record<string, Series>;
}
export interface Totals {
  cpu: number | null;
  memory: number | null;
  read: number;
  cpuReserved: number;
  gpuReserved: number;
}
export interface Role {
  role: string;
  count: number;
  totals: Totals | null;
  lanes: Lane[];
}
export interface Trial {
  name: string;
  title: string;
  family: string;
  launch: string;
  changes: Change[];
  waitsFor: string;
  iterations: Series;
  parts: Record<string, number>;
  roles: Role[];
}
export interface Card {
  uuid: string;
  node: string;
  name: string;
  note: string;
  users: string[];
  memoryTotal: number | null;
  readings: Series;
}
export interface Snapshot {
  sequence: number;
  now: number;
  ended: boolean;
  trialCount: number;
  trials: Trial[];
  layouts: [time: number, holdsAny: boolean, map: NodeMap][];
  cards: Card[];
  findings: (Finding & { since: number; until: number | null })[];
  notices: [time: number, text: string, isFault: boolean][];
}
export interface Tail {
  sequence: number;
  now: number;
  rows: Record<number, Row[]>;
  open: Record<number, Record<string, number>>;
}
