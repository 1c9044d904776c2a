import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { clock } from "../words";

interface Props {
  length: number;
  /** Null at the end of the run. */
  cursor: number | null;
  onCursor: (cursor: number | null) => void;
}

const FRAME_MS = 50;

export function Replay({ length, cursor, onCursor }: Props) {
  const [isPlaying, setPlaying] = useState(false);
  const [speed, setSpeed] = useState(1);
  const position = useRef(0);
  position.current = cursor ?? length;

  // A plain effect is cleaned up after the next paint, and a tick before it would undo a pause.
  useLayoutEffect(() => {
    if (!isPlaying) return;
    let last = performance.now();
    const timer = setInterval(() => {
      const now = performance.now();
      const next = position.current + ((now - last) / 1000) * speed;
      last = now;
      onCursor(next < length ? next : null);
      if (next >= length) setPlaying(false);
    }, FRAME_MS);
    return () => clearInterval(timer);
  }, [isPlaying, speed, length, onCursor]);

  const toggle = () => {
    if (!isPlaying && cursor === null) onCursor(0);
    setPlaying(!isPlaying);
  };
  const scrub = (thousandths: number) =>
    onCursor(thousandths < 1000 ? (thousandths * length) / 1000 : null);
  return (
    <div class="toolbar section replay">
      <button type="button" onClick={toggle}>
        {isPlaying ? "Pause" : "Play"}
      </button>
      <input
        type="range"
        class="grow"
        aria-label="Time in the run"
        aria-valuetext={clock(position.current, 1)}
        max={1000}
        value={(1000 * position.current) / (length || 1)}
        onInput={(event) => scrub(event.currentTarget.valueAsNumber)}
      />
      <span class="figure" style={{ minWidth: `${2 * clock(length).length + 4}ch` }}>
        {clock(position.current)} of {clock(length)}
      </span>
      <select
        aria-label="Replay speed"
        value={speed}
        onChange={(event) => setSpeed(Number(event.currentTarget.value))}
      >
        {[0.25, 1, 4, 16, 64, 1024].map((times) => (
          <option key={times} value={times}>
            {times}×
          </option>
        ))}
      </select>
    </div>
  );
}
