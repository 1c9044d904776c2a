// What the user has asked of the planner, and Python has not answered yet. A busy kernel answers
// only when its cell ends, so controls show and build on what was asked.

import type { PlannerRequest, PlannerState } from "../state";

export class Requests {
  private pending: PlannerRequest[] = [];
  private sent = 0;
  /** Several views of one planner see each other's answers. */
  private readonly prefix = Math.random().toString(36).slice(2);

  constructor(private readonly deliver: (request: PlannerRequest) => void) {}

  get isWaiting(): boolean {
    return this.pending.length > 0;
  }

  send(request: PlannerRequest): void {
    const numbered = { ...request, id: `${this.prefix} ${++this.sent}` };
    this.pending.push(numbered);
    this.deliver(numbered);
  }

  /** For what must not happen twice because its first click has had no effect yet. */
  sendOnce(request: PlannerRequest): void {
    const isLike = (other: PlannerRequest) =>
      other.do === request.do && other.code === request.code;
    if (!this.pending.some(isLike)) this.send(request);
  }

  /** Python answers in order. */
  settle({ last_id: id }: Pick<PlannerState, "last_id">): void {
    this.pending = this.pending.slice(this.pending.findIndex((one) => one.id === id) + 1);
  }

  asked(name: string): PlannerRequest | undefined {
    return this.pending.findLast((request) => request.name === name);
  }
}
