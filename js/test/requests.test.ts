import assert from "node:assert/strict";
import { test } from "node:test";
import { Requests } from "../src/plan/requests";

test("an answer to an earlier click, or to another view, leaves the later ones standing", () => {
  const sent = [];
  const requests = new Requests((request) => sent.push(request));
  for (const value of [3, 4, 5]) requests.send({ do: "set", name: "runners", value });
  for (const id of ["of another view", sent[0].id, sent[1].id]) {
    requests.settle({ last_id: id });
    assert.equal(requests.asked("runners").value, 5);
  }
  requests.settle({ last_id: sent[2].id });
  assert.equal(requests.isWaiting, false);
});

test("a fix is not asked for again before it has been answered", () => {
  const sent = [];
  const requests = new Requests((request) => sent.push(request));
  for (const code of ["a", "a", "b"]) requests.sendOnce({ do: "fix", code });
  assert.deepEqual(
    sent.map(({ code }) => code),
    ["a", "b"],
  );
});
