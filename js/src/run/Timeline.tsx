import { useLayoutEffect, useRef } from "preact/hooks";
import { useWidth } from "../parts/width";
import type { SpanRow } from "../state";
import { clock, duration, number, STARTING, spanName } from "../words";
import type { Selection } from "./boxes";
import type { Moment } from "./moment";
import { AXIS_PX, LANE_PX, paint, type Track } from "./paint";
import { panned, rangeOf, type Zoom, zoomed } from "./range";
import { lengthOf } from "./rows";

interface Props {
  tracks: Track[];
  moment: Moment;
  zoom: Zoom;
  onZoom: (zoom: Zoom) => void;
  onSelect: (selection: Selection) => void;
  dark: boolean;
}

/** A pointer that moves no further than this has clicked, not dragged. */
const CLICK_PX = 3;

interface Hit {
  phase: string;
  row: Pick<SpanRow, "start_s" | "end_s" | "busy_s" | "count">;
}

/** The spans at a time, the shortest first. */
function spansAt(track: Track | undefined, moment: Moment, time: number, slack: number): Hit[] {
  const hits = (track?.lanes ?? []).flatMap((lane) => {
    const ended = Object.entries(lane.spans).flatMap(([phase, series]) =>
      moment.rows(series).map((row) => ({ phase, row })),
    );
    const open = Object.entries(moment.openSpans(lane)).map(([phase, start]) => ({
      phase,
      row: { start_s: start, end_s: moment.time, busy_s: moment.time - start, count: 1 },
    }));
    return [...ended, ...open].filter(
      ({ row }) => row.start_s - slack <= time && time <= row.end_s + slack,
    );
  });
  const isBeside = ({ row }: Hit) => +(time < row.start_s || time > row.end_s);
  return hits.sort((a, b) => isBeside(a) - isBeside(b) || lengthOf(a.row) - lengthOf(b.row));
}

function describe(track: Track | undefined, hits: Hit[]): string {
  const lines = hits.slice(0, track?.lanes.length === 1 ? 4 : 0).map(({ phase, row }) => {
    const [busy, count] = [duration(row.busy_s ?? 0), row.count ?? 1];
    const what = track?.waits.includes(phase)
      ? `waiting for others (${spanName(phase)})`
      : spanName(phase);
    return `${what}: ${busy}${count > 1 ? ` in ${number(count)} calls` : ""} from ${clock(row.start_s, 2)}`;
  });
  return [...lines, "Click for a flame graph. Drag to pan; Ctrl + scroll to zoom."].join("\n");
}

function selectionOf(track: Track, hit: Hit | undefined, now: number): Selection {
  const lanes = track.lanes.map(({ name }) => name);
  if (!hit) return { title: track.name, lanes };
  const { phase, row } = hit;
  // The samples of short spans are kept together, about a second at a time.
  const margin = lengthOf(row) < 0.2 || (row.count ?? 1) > 1 ? 0.75 : 0.02;
  const [from, to] = [Math.max(0, row.start_s - margin), row.end_s + margin];
  const isOpen = row.end_s === now;
  const isWait = track.waits.includes(phase);
  const when = isOpen ? `since ${clock(from, 1)}` : `${clock(from, 1)} to ${clock(to, 1)}`;
  return {
    title: `${isWait ? "All workers" : track.name}: ${spanName(phase)}, ${when}`,
    lanes: isWait ? undefined : lanes,
    phases: phase === "build" ? STARTING : [phase],
    from,
    to: isOpen ? undefined : to,
  };
}

export function Timeline({ tracks, moment, zoom, onZoom, onSelect, dark }: Props) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const width = useWidth(canvas);
  const height = tracks.length * LANE_PX + AXIS_PX;
  const range = rangeOf(zoom, moment.time);

  useLayoutEffect(() => {
    const context = canvas.current?.getContext("2d");
    if (!context || !width) return;
    context.canvas.width = width * devicePixelRatio;
    context.canvas.height = height * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    paint(context, width, tracks, moment, range, dark);
  });

  const onKeyDown = (event: KeyboardEvent) => {
    const next = {
      ArrowLeft: panned(zoom, moment.time, -0.2),
      ArrowRight: panned(zoom, moment.time, 0.2),
      "+": zoomed(zoom, moment.time, 0.5, 0.5),
      "-": zoomed(zoom, moment.time, 2, 0.5),
    }[event.key];
    if (!next) return;
    event.preventDefault();
    onZoom(next);
  };
  const onWheel = (event: WheelEvent) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    onZoom(zoomed(zoom, moment.time, 2 ** (event.deltaY / 200), event.offsetX / width));
  };
  const dragged = useRef(0);
  const pointedAt = (event: MouseEvent) => {
    const perPixel = (range[1] - range[0]) / width;
    const track = tracks[Math.floor(event.offsetY / LANE_PX)];
    return { track, hits: spansAt(track, moment, range[0] + event.offsetX * perPixel, perPixel) };
  };
  const onPointerDown = (event: PointerEvent) => {
    dragged.current = 0;
    canvas.current?.setPointerCapture(event.pointerId);
  };
  const onPointerMove = (event: PointerEvent) => {
    if (event.buttons === 1) {
      dragged.current += Math.abs(event.movementX);
      if (dragged.current > CLICK_PX) onZoom(panned(zoom, moment.time, -event.movementX / width));
    } else if (canvas.current) {
      const { track, hits } = pointedAt(event);
      canvas.current.title = describe(track, hits);
    }
  };
  const onClick = (event: MouseEvent) => {
    const { track, hits } = pointedAt(event);
    if (track?.lanes.length && dragged.current <= CLICK_PX) {
      onSelect(selectionOf(track, hits[0], moment.time));
    }
  };

  return (
    <canvas
      ref={canvas}
      class="timeline"
      style={{ height: `${height}px` }}
      tabIndex={0}
      role="img"
      aria-label={`Timeline from ${clock(range[0], 1)} to ${clock(range[1], 1)}. Arrow keys pan; plus and minus zoom.`}
      onKeyDown={onKeyDown}
      onWheel={onWheel}
      onPointerDown={onPointerDown}
      onClick={onClick}
      onPointerMove={onPointerMove}
    />
  );
}
