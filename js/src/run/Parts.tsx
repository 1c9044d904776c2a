import { Meter, Panel, Term } from "../parts/basics";
import type { PartsState } from "../state";
import { DOING, percent, phaseColour } from "../words";

const PART_NAMES: Record<string, string> = {
  env_step: "env step",
  env_reset: "env reset",
  learner_connectors: "connectors",
  read_data: "reading data",
  forward: "forward, loss",
  rest: "the rest",
};

export function Parts({ phase, shares, connectors }: PartsState) {
  const rest = Math.max(0, 1 - Object.values(shares).reduce((a, b) => a + b, 0));
  const row = (part: string, share: number) => (
    <>
      <Term of={part}>{PART_NAMES[part] ?? part}</Term>
      <Meter share={share} colour={phaseColour(phase)} />
      <span class="figure">{percent(share)}</span>
    </>
  );
  return (
    <Panel title={`Inside the last minute of ${DOING[phase]}`}>
      {Object.entries({ ...shares, rest }).map(([part, share]) =>
        part.endsWith("connectors") && Object.keys(connectors).length ? (
          <details key={part}>
            <summary class="part">{row(part, share)}</summary>
            {Object.entries(connectors).map(([name, ofConnectors]) => (
              <div class="connector" key={name}>
                <span>{name}</span>
                <span class="figure">{percent(share * ofConnectors)}</span>
              </div>
            ))}
          </details>
        ) : (
          <div class="part" key={part}>
            {row(part, share)}
          </div>
        ),
      )}
    </Panel>
  );
}
