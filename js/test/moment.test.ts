import assert from "node:assert/strict";
import { test } from "node:test";
import { Moment } from "../src/run/moment";

const usage = { id: 0, table: "usage", rows: [[0, 1, 0.5]] };
const finding = (code, since, until) => ({
  finding: { code, severity: "info", trial: null },
  since,
  until,
});
const snapshot = {
  sequence: 2,
  now: 10,
  ended: false,
  columns: { usage: ["start_s", "end_s", "cpu_cores"] },
  findings: [finding("early", 2, 5), finding("late", 5, null)],
};

test("a tail extends only the snapshot that it was made for", () => {
  const tail = { sequence: 2, now: 11, rows: { 0: [[10, 11, 1]] }, open: {} };
  assert.equal(new Moment(snapshot, tail, null).reading(usage).cpu_cores, 1);
  assert.equal(new Moment(snapshot, { ...tail, sequence: 1 }, null).rows(usage).length, 1);
});

test("an old reading is unknown, not the last value", () => {
  assert.equal(new Moment(snapshot, null, null).reading(usage), undefined);
  assert.equal(new Moment(snapshot, null, 1.5).reading(usage).cpu_cores, 0.5);
});

test("a trial that has ended since the snapshot waits for no bundle", () => {
  const placements = [{ time: 9, map: { unplaced: [{ trial: "a" }, { trial: "b" }] } }];
  const news = { a: { changes: [{ time: 10.5, state: "finished" }] } };
  const moment = new Moment({ ...snapshot, placements }, { sequence: 2, now: 11, news }, null);
  assert.deepEqual(moment.placement().unplaced, [{ trial: "b" }]);
});

test("a replay shows the findings as they stood", () => {
  const codes = (cursor) =>
    new Moment(snapshot, null, cursor).findings().map(({ finding }) => finding.code);
  assert.deepEqual([1, 3, 7, null].map(codes), [[], ["early"], ["late"], ["late"]]);
});

test("the first line is Python's: the tail's now, and in a replay the one of that time", () => {
  const lines = [0, 4].map((time) => ({ time, text: `from ${time}` }));
  const tail = { sequence: 2, now: 11, first_lines: [{ time: 0, text: "now" }] };
  const text = (cursor) =>
    new Moment({ ...snapshot, first_lines: lines }, tail, cursor).firstLine().text;
  assert.deepEqual([1, 5, null].map(text), ["from 0", "from 4", "now"]);
});
