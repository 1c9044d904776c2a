// From a lane's samples to the boxes of a flame graph.

import type { FlameTree, LaneState } from "../state";
import { STARTING, spanName } from "../words";

/** What a flame graph is of. Whatever is left out is not narrowed down. */
export interface Selection {
  title: string;
  lanes?: string[];
  phases?: string[];
  from?: number;
  to?: number;
}

export interface Box {
  /** The names from the top down to it. It outlasts a snapshot, as positions do not. */
  path: string;
  name: string;
  where: string;
  owner: string;
  seconds: number;
  hasUsersCode: boolean;
  below: Map<string, Box>;
}

type Label = FlameTree["labels"][number];

const emptyBox = (path: string, [name, where, owner]: Label): Box => ({
  path,
  name,
  where,
  owner,
  seconds: 0,
  hasUsersCode: false,
  below: new Map(),
});

function labelsDownTo(tree: FlameTree, innermost: number): Label[] {
  const labels: Label[] = [];
  for (let node = tree.nodes[innermost]; node; node = tree.nodes[node[0]]) {
    labels.unshift(tree.labels[node[1]] ?? ["", "", "part"]);
  }
  return labels;
}

function add(root: Box, labels: Label[], seconds: number): void {
  const lastOfUsers = labels.findLastIndex(([, , owner]) => owner === "user");
  let box = root;
  root.seconds += seconds;
  labels.forEach((label, depth) => {
    const path = `${box.path}\n${label[0]} ${label[1].replace(/\d+$/, "")}`;
    const inner = box.below.get(path) ?? emptyBox(path, label);
    box.below.set(path, inner);
    inner.seconds += seconds;
    inner.hasUsersCode ||= depth <= lastOfUsers;
    box = inner;
  });
}

export function flameOf(
  tree: FlameTree,
  lanes: LaneState[],
  selection: Selection,
  until: number,
  isFolded: boolean,
): Box {
  const { from = -Infinity, to = Infinity } = selection;
  const byPhase = new Map<string, Map<number, number>>();
  for (const lane of lanes.filter(({ name }) => selection.lanes?.includes(name) ?? true)) {
    for (const [phase, samples] of Object.entries(lane.samples)) {
      if (selection.phases && !selection.phases.includes(phase)) continue;
      for (const [time, stack, milliseconds] of samples) {
        if (time < from || time > Math.min(to, until)) continue;
        const stacks = byPhase.get(phase) ?? new Map<number, number>();
        byPhase.set(phase, stacks.set(stack, (stacks.get(stack) ?? 0) + milliseconds / 1000));
      }
    }
  }
  // Unless it is asked for, the start is drawn only while there is nothing else.
  const hasWork = !selection.phases && [...byPhase.keys()].some((one) => !STARTING.includes(one));
  const root = emptyBox("", ["", "", "part"]);
  for (const [phase, stacks] of byPhase) {
    if (hasWork && STARTING.includes(phase)) continue;
    for (const [stack, seconds] of stacks) {
      const innermost = tree.stacks[stack]?.[isFolded ? 0 : 1] ?? -1;
      add(root, [[spanName(phase), "", "part"], ...labelsDownTo(tree, innermost)], seconds);
    }
  }
  return root;
}

export interface Placed {
  box: Box;
  depth: number;
  /** As shares of the width. */
  left: number;
  width: number;
}

/** The user's code goes to the left. The box at the path `focus` fills the width. */
export function placed(root: Box, focus: string, leastWidth: number): Placed[] {
  const boxes: Placed[] = [];
  const place = (outer: Box, depth: number, start: number, room: number) => {
    const all = [...outer.below.values()];
    const focused = all.find(({ path }) => `${focus}\n`.startsWith(`${path}\n`));
    all.sort((a, b) => +b.hasUsersCode - +a.hasUsersCode || b.seconds - a.seconds);
    let left = start;
    for (const box of focused ? [focused] : all) {
      const width = focused ? room : (room * box.seconds) / outer.seconds;
      if (width >= leastWidth) {
        boxes.push({ box, depth, left, width });
        place(box, depth + 1, left, width);
      }
      left += width;
    }
  };
  place(root, 0, 0, 1);
  return boxes;
}
