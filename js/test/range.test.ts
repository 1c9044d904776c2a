import assert from "node:assert/strict";
import { test } from "node:test";
import { panned, rangeOf, ticks, zoomed } from "../src/run/range";
import { clock, duration } from "../src/words";

const following = { length: 30, end: null };

test("a window follows the run until it is panned back, and again at the live edge", () => {
  assert.deepEqual(rangeOf(following, 100), [70, 100]);
  const back = panned(following, 100, -0.5);
  assert.deepEqual(rangeOf(back, 200), [55, 85]);
  assert.equal(panned(back, 100, 1).end, null);
});

test("panning stops at the start of the run", () => {
  assert.deepEqual(rangeOf(panned(following, 100, -50), 100), [0, 30]);
});

test("zooming keeps the time under the pointer, and ends at the whole run", () => {
  assert.deepEqual(rangeOf(zoomed(following, 100, 0.5, 0.2), 100), [73, 88]);
  assert.deepEqual(rangeOf(zoomed(following, 100, 8, 0.5), 100), [0, 100]);
});

test("ticks are round, inside the range and not too many", () => {
  assert.deepEqual(ticks([71, 100], 4), [80, 90, 100]);
  assert.ok(ticks([0, 86_400 * 9], 8).length <= 9);
});

test("times carry their unit", () => {
  assert.deepEqual([0.012, 3.14, 150].map(duration), ["12 ms", "3.1 s", "2.5 min"]);
  assert.deepEqual([clock(42), clock(119.9), clock(3785)], ["42 s", "2:00", "1:03:05"]);
});
