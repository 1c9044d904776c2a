// A trial's state in words. A file of a later release may hold states that are unknown here.

import type { Change } from "../state";

export const stateName = (state: string) => state.replaceAll("-", " ");

export const stateWithReason = ({ state, reason }: Change) =>
  reason ? `${stateName(state)}: ${reason}` : stateName(state);

export const hasEnded = (state: string) =>
  !["pending", "starting", "running", "paused"].includes(state);
