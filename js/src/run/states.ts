// A trial's state in words. A file of a later release may hold states that are unknown here.

import type { Change } from "../state";

export const stateName = (state: string) => state.replaceAll("-", " ");

const WITHOUT_ITERATIONS: Record<string, string | undefined> = {
  pending: "Waiting for resources.",
  starting: "Starting the workers.",
  running: "No iteration has finished yet.",
  paused: "It was paused before any iteration ended.",
  finished: "It finished, and no iteration was recorded.",
  failed: "It failed before any iteration ended.",
  stopped: "It was stopped before any iteration ended.",
  interrupted: "It was interrupted before any iteration ended.",
  "never-started": "It never started.",
};
const WHEN_WATCHING_ENDED: Record<string, string | undefined> = {
  pending: "It was waiting for resources when watching ended.",
  starting: "Its workers were starting when watching ended.",
  running: "No iteration ended while it was watched.",
};

export function withoutIterations(state: string, isAfterwards: boolean): string {
  const known = (isAfterwards && WHEN_WATCHING_ENDED[state]) || WITHOUT_ITERATIONS[state];
  return known ?? `No iteration was recorded (${stateName(state)}).`;
}

export const stateWithReason = ({ state, reason }: Change) =>
  reason ? `${stateName(state)}: ${reason}` : stateName(state);
