import type { Chip, NodeMap, ResourceRow } from "../state";
import { bytes, number, plural, roleColour, roleLetter, roleName } from "../words";

/** Below this share of a bar, bundles are too narrow to name one by one. */
const NAMEABLE = 1 / 26;

const amount = (resource: string, value: number) =>
  resource === "memory" ? bytes(value) : number(value);

function nameOf(chip: Chip, offset: number, share: number): string {
  if (chip.role === "main") return "main";
  const index = chip.first ? chip.first + offset : "";
  return share > 0.14 ? `${roleName(chip.role)} ${index}` : `${roleLetter(chip.role)}${index}`;
}

function Chips({ chip, row, dimmed }: { chip: Chip; row: ResourceRow; dimmed: boolean }) {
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
          {apart ? nameOf(chip, offset, share) : who}
        </span>
      ))}
    </>
  );
}

function Bar({ row, trial }: { row: ResourceRow; trial?: string }) {
  const hasCells = row.total <= 64 && row.total % 1 === 0;
  return (
    <div class="resource">
      <span class="name" title={row.resource}>
        {row.resource}
      </span>
      <div class="bar" style={{ "--cell": `${100 / (hasCells ? row.total : 1)}%` }}>
        {row.busy > 0 && (
          <span class="chip busy" style={{ width: `${(100 * row.busy) / row.total}%` }}>
            in use
          </span>
        )}
        {row.chips.map((chip) => (
          <Chips
            key={chip.at}
            chip={chip}
            row={row}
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
export function Nodes({ map, trial, isLive }: { map: NodeMap; trial?: string; isLive?: boolean }) {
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
          <b>{isLive ? "pending" : "no room"}</b>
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
