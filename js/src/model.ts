// The widget's side of the connection to Python.

import type { Focus, PlannerRequest } from "./state";

interface Kernel {
  status: string;
  connectionStatus: string;
  hasComm?(id: string): boolean;
}

export interface Model {
  widget_manager?: { kernel?: Kernel | null };
  get(name: string): string | undefined;
  on(event: string, listener: () => void): void;
  off(event: string, listener: () => void): void;
  send(message: unknown): void;
}
export type Send = (message: Focus | PlannerRequest) => void;
