import assert from "node:assert/strict";
import { test } from "node:test";
import { flameOf, placed } from "../src/run/boxes";
import { roundValues } from "../src/run/range";
import type { FlameTree, LaneState } from "../src/state";

const tree: FlameTree = {
  labels: [
    ["inference", "", "part"],
    ["Maze.step", "maze.py:8", "user"],
  ],
  nodes: [
    [-1, 0],
    [-1, 1],
  ],
  stacks: [
    [0, 0],
    [1, 1],
  ],
};
const lane = {
  name: "runner 1",
  samples: {
    build: [[0, 0, 9000]],
    sample: [
      [1, 0, 3000],
      [2, 1, 1000],
    ],
  },
} as unknown as LaneState;
const drawn = (selection: object, until = Infinity, focus = "") =>
  placed(flameOf(tree, [lane], { title: "", ...selection }, until, true), focus, 0).map(
    ({ box, left, width }) => [box.name, left, width],
  );

test("the user's code comes first, and the start is left out beside work", () => {
  assert.deepEqual(drawn({}), [
    ["sampling", 0, 1],
    ["Maze.step", 0, 0.25],
    ["inference", 0.25, 0.75],
  ]);
});

test("a flame graph has only the samples of its lanes and its time", () => {
  assert.deepEqual(drawn({ lanes: ["main"] }), []);
  assert.deepEqual(drawn({ from: 1.5 }).at(-1), ["Maze.step", 0, 1]);
  assert.deepEqual(drawn({}, 0.5)[0], ["building", 0, 1]);
});

test("an axis has round values inside any range", () => {
  assert.deepEqual(roundValues(-21, -19), [-21, -20.5, -20, -19.5, -19]);
  assert.deepEqual(roundValues(3, 3), [3]);
  assert.ok(roundValues(-1.7e308, 1.7e308).every(Number.isFinite));
});
