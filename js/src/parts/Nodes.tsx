import { useRef } from "preact/hooks";
import type { Chip, NodeMap, ResourceRow } from "../state";
import { bytes, number, plural, roleColour, roleLetter, roleName } from "../words";
import { useWidth } from "./width";

/** Below this share of a bar, bundles are too narrow to name one by one. */
const NAMEABLE = 1 / 26;
const PIXELS_PER_LETTER = 7;

const amount = (resource: string, value: number) =>
  resource === "memory" ? bytes(value) : number(value);

/** The longest of these names that is not cut off at this width. */
const fitting = (names: string[], pixels: number) =>
  names.find((name) => PIXELS_PER_LETTER * name.length + 8 <= pixels);

function namesOf(chip: Chip, offset: number): string[] {
  if (chip.role === "main") return ["main", "m"];
  const [index, letter] = [chip.first ? chip.first + offset : "", roleLetter(chip.role)];
  return [`${roleName(chip.role)} ${index}`, `${letter}${index}`, letter];
}

function Chips({
  chip,
  row,
  dimmed,
  width,
}: {
  chip: Chip;
  row: ResourceRow;
  dimmed: boolean;
  width: number;
}) {
  const share = chip.each / row.total;
  const apart = share >= NAMEABLE || chip.count === 1;
  const who = apart ? roleName(chip.role) : plural(chip.count, roleName(chip.role));
  const holds = `${amount(row.resource, chip.each)} ${row.resource}${apart ? "" : " each"}`;
  return (
    <>
      {Array.from({ length: apart ? chip.count : 1 }, (_, offset) => (
        <span
          key={offset}
          class={dimmed ? "chip dimmed" : "chip"}
          data-role={chip.role}
          title={[chip.trial, who, holds].filter(Boolean).join(" · ")}
          style={{
            left: `${100 * (chip.at / row.total + offset * share)}%`,
            width: `${100 * share * (apart ? 1 : chip.count)}%`,
            "--colour": roleColour(chip.role),
          }}
        >
          {apart
            ? fitting(namesOf(chip, offset), share * width)
            : fitting([who, `${chip.count} ${roleLetter(chip.role)}`], share * chip.count * width)}
        </span>
      ))}
    </>
  );
}

function Bar({ row, trial }: { row: ResourceRow; trial?: string }) {
  const bar = useRef<HTMLDivElement>(null);
  const width = useWidth(bar);
  const hasCells = row.total <= 64 && row.total % 1 === 0;
  return (
    <div class="resource">
      <span class="name" title={row.resource}>
        {row.resource}
      </span>
      <div ref={bar} class="bar" style={{ "--cell": `${100 / (hasCells ? row.total : 1)}%` }}>
        {row.busy > 0 && (
          <span
            class="chip busy"
            title="in use"
            style={{ width: `${(100 * row.busy) / row.total}%` }}
          >
            {fitting(["in use"], (width * row.busy) / row.total)}
          </span>
        )}
        {row.chips.map((chip) => (
          <Chips
            key={chip.at}
            chip={chip}
            row={row}
            width={width}
            dimmed={Boolean(trial && chip.trial && chip.trial !== trial)}
          />
        ))}
      </div>
      <span class="figure">
        {amount(row.resource, row.used + row.busy)} of {amount(row.resource, row.total)}
      </span>
    </div>
  );
}

/** With a `trial`, the bundles of other trials are drawn faintly. */
export function Nodes({ map, trial }: { map: NodeMap; trial?: string }) {
  return (
    <div class="nodes">
      {map.nodes.map((node) => (
        <div class="node" key={node.name}>
          <div>
            {node.name}
            {node.alike > 0 && <div class="muted">+{number(node.alike)} alike</div>}
          </div>
          <div>
            {node.rows.map((row) => (
              <Bar key={row.resource} row={row} trial={trial} />
            ))}
          </div>
        </div>
      ))}
      {map.hidden > 0 && <div class="muted">and {plural(map.hidden, "more node")}</div>}
      {map.unplaced.length > 0 && (
        <div class="node unplaced">
          <b>pending</b>
          <div>
            {map.unplaced.map(({ role, count, needs, trial: owner }) => (
              <span
                key={owner + role + needs}
                class="chip"
                style={{ "--colour": roleColour(role) }}
              >
                {owner && `${owner}: `}
                {role === "main" ? "main process" : plural(count, roleName(role))} · {needs}
                {count > 1 && " each"}
              </span>
            ))}
          </div>
        </div>
      )}
    </div>
  );
}
