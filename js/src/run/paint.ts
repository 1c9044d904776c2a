// Draws the lanes on a canvas.

import type { LaneState } from "../state";
import { clock, phaseColour, STARTING, spanName } from "../words";
import type { Moment } from "./moment";
import { type Range, ticks } from "./range";

export const LANE_PX = 26;
export const AXIS_PX = 18;

/** One line of the timeline: a worker, or a folded role's workers on top of each other. */
export interface Track {
  name: string;
  lanes: LaneState[];
  /** Phases in which this track only waits for other workers. */
  waits: string[];
}

/** Each phase has a texture too, so that none is told by colour alone. As in `styles.css`. */
const STROKES: Record<string, [number, number, number, number] | undefined> = {
  evaluate: [0, 6, 6, 0],
  learn: [0, 0, 6, 6],
  replay: [0, 3, 6, 3],
  sync: [3, 0, 3, 6],
};
const textures = new Map<string, CanvasPattern | string>();

function texture(context: CanvasRenderingContext2D, phase: string): CanvasPattern | string {
  let found = textures.get(phase);
  if (!found) {
    const tile = Object.assign(document.createElement("canvas"), { width: 6, height: 6 });
    const [pen, stroke] = [tile.getContext("2d"), STROKES[phase]];
    found = phaseColour(phase);
    if (pen && stroke) {
      pen.fillStyle = found;
      pen.fillRect(0, 0, 6, 6);
      pen.strokeStyle = "#ffffff50";
      pen.moveTo(stroke[0], stroke[1]);
      pen.lineTo(stroke[2], stroke[3]);
      pen.stroke();
      found = context.createPattern(tile, "repeat") ?? found;
    }
    textures.set(phase, found);
  }
  return found;
}

export function paint(
  context: CanvasRenderingContext2D,
  width: number,
  tracks: Track[],
  moment: Moment,
  range: Range,
  dark: boolean,
): void {
  const [from, to] = range;
  const x = (time: number) => ((Math.min(time, moment.time) - from) / (to - from)) * width;
  const height = tracks.length * LANE_PX;
  context.font = "11px system-ui, sans-serif";

  const marks = ticks(range, width / 80);
  const step = (marks[1] ?? 1) - (marks[0] ?? 0);
  for (const time of marks) {
    const at = Math.round(((time - from) / (to - from)) * width);
    const label = clock(time, step < 0.099 ? 2 : step < 0.99 ? 1 : 0);
    context.fillStyle = dark ? "#ffffff1a" : "#00000014";
    context.fillRect(at, 0, 1, height + 4);
    context.fillStyle = dark ? "#a9b0ba" : "#59616c";
    if (at + context.measureText(label).width < width) context.fillText(label, at + 3, height + 13);
  }

  tracks.forEach(({ lanes, waits }, position) => {
    const top = position * LANE_PX + 4;
    const full = LANE_PX - 8;
    // A folded role is a stack of thin lanes, so that a straggler still sticks out.
    const thickness = full / lanes.length;
    lanes.forEach((lane, layer) => {
      const open = moment.openSpans(lane);
      const phases = new Set([...Object.keys(lane.spans), ...Object.keys(open)]);
      // Waiting is drawn first: work beside it, such as learning during evaluation, goes on top.
      const ordered = [...phases].sort(
        (a, b) =>
          +waits.includes(b) - +waits.includes(a) || STARTING.indexOf(a) - STARTING.indexOf(b),
      );
      // Summaries of many short spans overlap in time, so they are stacked, each as tall as its share.
      const stacked = new Float32Array(Math.ceil(width) + 2);
      for (const phase of ordered) {
        const isWait = waits.includes(phase);
        const [y, tall] = isWait ? [top + full / 2 - 3, 6] : [top + layer * thickness, thickness];
        const box = (start: number, end: number, share: number) => {
          if (end < from || start > Math.min(to, moment.time)) return;
          const [left, right] = [Math.max(0, x(start)), Math.min(width, x(end))];
          const isPart = share < 1 && !isWait;
          const below = isPart ? (stacked[Math.round((left + right) / 2)] ?? 0) : 0;
          const reach = isPart ? Math.min(1, below + share) : 1;
          if (isPart) stacked.fill(reach, Math.round(left), Math.round(right));
          // A span under a pixel wide stays visible, but faintly, so that it does not seem longer.
          context.globalAlpha = (isWait ? 0.45 : 1) * Math.min(1, Math.max(0.3, right - left));
          const boxWidth = Math.max(1, right - left);
          context.fillStyle = texture(context, phase);
          context.fillRect(left, y + tall * (1 - reach), boxWidth, tall * (reach - below));
          // The steps of a start are alike in colour, so each says which it is.
          const isCovered = phase === "build" && phases.has("make_env");
          const isNamed = STARTING.includes(phase) && lanes.length === 1 && !isCovered;
          const name = isNamed ? spanName(phase) : "";
          if (name && context.measureText(name).width + 6 < boxWidth) {
            context.fillStyle = "#1c2128";
            context.fillText(name, left + 3, top + 13);
          }
        };
        const series = lane.spans[phase];
        for (const row of series ? moment.rows(series) : []) {
          const isSummary = (row.count ?? 1) > 1 && row.end_s > row.start_s;
          box(
            row.start_s,
            row.end_s,
            isSummary ? (row.busy_s ?? 0) / (row.end_s - row.start_s) : 1,
          );
        }
        const start = open[phase];
        if (start !== undefined) box(start, moment.time, 1);
      }
      context.globalAlpha = 1;
      context.fillStyle = dark ? "#ff8a80" : "#c62828";
      for (const { time, state } of lane.changes) {
        const isDeath = state === "restarting" || state === "dead";
        if (isDeath && time <= moment.time) context.fillText("✕", x(time) - 4, top + 13);
      }
    });
  });
}
