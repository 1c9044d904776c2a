import { useLayoutEffect, useRef } from "preact/hooks";
import { useWidth } from "../parts/width";
import { clock, duration, number } from "../words";
import type { Moment } from "./moment";
import { AXIS_PX, LANE_PX, paint, type Track } from "./paint";
import { panned, rangeOf, type Zoom, zoomed } from "./range";

interface Props {
  tracks: Track[];
  moment: Moment;
  zoom: Zoom;
  onZoom: (zoom: Zoom) => void;
  dark: boolean;
}

function describe(track: Track | undefined, moment: Moment, time: number, slack: number): string {
  const lane = track?.lanes.length === 1 ? track.lanes[0] : undefined;
  const lines = Object.entries(lane?.spans ?? {}).flatMap(([phase, series]) => {
    const row = moment
      .rows(series)
      .find(({ start_s, end_s }) => start_s - slack <= time && time <= end_s + slack);
    if (!row) return [];
    const [busy, count] = [duration(row.busy_s ?? 0), row.count ?? 1];
    const what = track?.waits.includes(phase) ? `waiting for ${phase}` : phase;
    return `${what}: ${busy}${count > 1 ? ` in ${number(count)} spans` : ""} from ${clock(row.start_s, 2)}`;
  });
  return lines.join("\n") || "Drag to pan; Ctrl + scroll to zoom.";
}

export function Timeline({ tracks, moment, zoom, onZoom, dark }: Props) {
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
  const onPointerMove = (event: PointerEvent) => {
    if (event.buttons === 1) {
      onZoom(panned(zoom, moment.time, -event.movementX / width));
    } else if (canvas.current) {
      const perPixel = (range[1] - range[0]) / width;
      const track = tracks[Math.floor(event.offsetY / LANE_PX)];
      canvas.current.title = describe(track, moment, range[0] + event.offsetX * perPixel, perPixel);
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
      onPointerDown={(event) => event.currentTarget.setPointerCapture(event.pointerId)}
      onPointerMove={onPointerMove}
    />
  );
}
