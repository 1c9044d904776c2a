// The widget's side of the connection to Python.

export interface Model {
  get(name: string): string | undefined;
  on(event: string, listener: () => void): void;
  off(event: string, listener: () => void): void;
  send(message: unknown): void;
}
export type Send = (message: Record<string, unknown>) => void;
