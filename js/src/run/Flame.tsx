import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { Choice, Term } from "../parts/basics";
import { useWidth } from "../parts/width";
import type { TrialState } from "../state";
import { duration, percent } from "../words";
import { type Box, flameOf, placed, type Selection } from "./boxes";
import type { Moment } from "./moment";

interface Props {
  trial: TrialState;
  moment: Moment;
  selection: Selection;
  onClose: () => void;
}

const ROW_PX = 22;
const LETTER_PX = 6.7;
const OWNERS = { user: "your code", rllib: "RLlib", library: "libraries" };

function fitted(text: string, pixels: number): string {
  const room = Math.floor((pixels - 8) / LETTER_PX);
  if (text.length <= room) return text;
  // Names in one class or module differ at their ends.
  return room > 3 ? `…${text.slice(1 - room)}` : "";
}

function whyEmpty({ trial, moment }: Props): string {
  const lanes = trial.roles.flatMap((role) => role.lanes);
  if (!lanes.some((lane) => Object.keys(lane.samples).length)) {
    return "There are no samples: nothing has run yet, or the profile is off.";
  }
  const later = moment.snapshot.ended ? "" : " The latest samples arrive within seconds.";
  return `No samples here: the worker only waited, or this was too short or too long ago.${later}`;
}

export function Flame(props: Props) {
  const { trial, moment, selection } = props;
  const [isFolded, setFolded] = useState(true);
  const [focus, setFocus] = useState("");
  const [pointed, setPointed] = useState<string>();
  const area = useRef<HTMLDivElement>(null);
  const pixels = useWidth(area);
  useEffect(() => area.current?.scrollIntoView({ block: "nearest" }), [selection]);
  const until = moment.isPresent ? Infinity : moment.time;
  const root = useMemo(() => {
    const lanes = trial.roles.flatMap((role) => role.lanes);
    return flameOf(moment.snapshot.flames, lanes, selection, until, isFolded);
  }, [trial, selection, until, isFolded]);
  const boxes = placed(root, focus, 2 / (pixels || 1));
  const rows = Math.max(3, ...boxes.map(({ depth }) => depth + 1));
  const describe = ({ name, where, seconds }: Box) =>
    `${name}${where && ` (${where})`}: ${percent(seconds / root.seconds)}, ${duration(seconds)}`;
  const textOf = (box: Box, room: number) =>
    [describe(box), `${box.name} ${percent(box.seconds / root.seconds)}`].find(
      (text) => fitted(text, room) === text,
    ) ?? fitted(box.name, room);
  const shown = boxes.find(({ box }) => box.path === pointed)?.box;
  return (
    <section class="section flame" aria-label="Flame graph">
      <div class="toolbar">
        <b class="grow">
          <Term of="flame">{selection.title}</Term>
        </b>
        <Choice
          label="Code shown"
          options={[
            [true, "your code", "Hides the calls inside RLlib and libraries"],
            [false, "all code"],
          ]}
          value={isFolded}
          onChange={(value) => {
            setFolded(value);
            setFocus("");
          }}
        />
        <button type="button" onClick={props.onClose}>
          Close
        </button>
      </div>
      <div class="boxes" ref={area} style={{ height: `${rows * ROW_PX}px` }}>
        {!root.seconds && <p class="muted">{whyEmpty(props)}</p>}
        {boxes.map(({ box, depth, left, width }) => (
          <button
            type="button"
            key={box.path}
            class={`box ${box.owner}`}
            style={{ left: `${100 * left}%`, width: `${100 * width}%`, top: `${depth * ROW_PX}px` }}
            title={describe(box)}
            aria-label={describe(box)}
            onClick={() => setFocus(focus === box.path ? "" : box.path)}
            onPointerEnter={() => setPointed(box.path)}
            onFocus={() => setPointed(box.path)}
            data-text={textOf(box, width * pixels)}
          />
        ))}
      </div>
      <div class="legend">
        {Object.entries(OWNERS).map(([owner, name]) => (
          <span key={owner}>
            <span class={`swatch box ${owner}`} />
            {name}
          </span>
        ))}
        <span class="readout">
          {shown
            ? describe(shown)
            : "Shares are of this graph, and come from samples. Click a box to widen it."}
        </span>
      </div>
    </section>
  );
}
