// The widget's side of the connection to Python.

import type { Focus, PlannerRequest } from "./state";

export interface Model {
  get(name: string): string | undefined;
  on(event: string, listener: () => void): void;
  off(event: string, listener: () => void): void;
  send(message: unknown): void;
}
export type Send = (message: Focus | PlannerRequest) => void;
