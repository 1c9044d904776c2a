import { Meter, Panel } from "../parts/basics";
import type { BreakdownRow, BreakdownState } from "../state";
import { duration, MEANING, percent, phaseColour } from "../words";
import type { Selection } from "./boxes";

const MOSTLY: Record<string, string | undefined> = {
  blocked: "blocked",
  core_wait: "waiting for a core",
};

interface Props {
  breakdown: BreakdownState;
  onSelect: (selection: Selection) => void;
}

export function Breakdown({ breakdown, onSelect }: Props) {
  const { title, start: from, end: to, rows } = breakdown;
  const select = (at: number, { profiles }: BreakdownRow) => {
    // The flame graph is of the whole phase, which is the outermost row with these samples.
    const above = rows.slice(0, at + 1).findLastIndex((row) => `${row.profiles}` !== `${profiles}`);
    onSelect({ title: `Inside ${rows[above + 1]?.name}`, phases: profiles, from, to });
  };
  return (
    <Panel wide title={title}>
      <div class="breakdown">
        {rows.map((row, at) => (
          <button
            type="button"
            key={`${at} ${row.name}`}
            class={`plain part ${row.where && "own"}`}
            disabled={!row.profiles.length}
            title={`${duration(row.seconds)}. ${MEANING[row.kind] ?? ""}`}
            onClick={() => select(at, row)}
          >
            <span class="name" style={{ paddingLeft: `${12 * row.depth}px` }}>
              {row.name}{" "}
              <span class="muted">
                {[row.where, MOSTLY[row.mostly]].filter(Boolean).join(" · ")}
              </span>
            </span>
            <Meter share={row.share} colour={phaseColour(row.phase)} />
            <span class="figure">{percent(row.share)}</span>
          </button>
        ))}
      </div>
    </Panel>
  );
}
