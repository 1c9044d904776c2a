import { Header, Mark, Panel, Term } from "../parts/basics";
import { Findings } from "../parts/Findings";
import { Nodes } from "../parts/Nodes";
import type { PlanState } from "../state";

export const TONES = { fits: "good", waits: "warning", never: "error", invalid: "error" };
const FATES = {
  fits: "starts",
  waits: "waits",
  never: "stays pending",
  invalid: "raises an error",
};

export function Details({ plan }: { plan: PlanState }) {
  return plan.details ? <p class="details">{plan.details}</p> : null;
}

export function Placement({ plan }: { plan: PlanState }) {
  return (
    <Panel
      title={
        <>
          <Term of="bundle">Bundles</Term> on {plan.cluster}
        </>
      }
    >
      <Nodes map={plan.map} />
      {plan.left_over && <p class="muted">{plan.left_over}</p>}
      {plan.read.map((line) => (
        <p key={line} class="muted">
          {line}
        </p>
      ))}
      {plan.variants.length > 0 && (
        <details class="variants" open={plan.variants.length <= 12}>
          <summary>
            {plan.variants.length} kinds of trial. The drawing shows the hardest to place.
          </summary>
          {plan.variants.map(({ label, verdict, needs, trials }) => (
            <div key={label}>
              <Mark tone={TONES[verdict]} /> {label} ({trials}): {needs}, {FATES[verdict]}
            </div>
          ))}
        </details>
      )}
      {plan.invalid.length > 0 && (
        <details class="variants" open={plan.invalid.length <= 3}>
          <summary>Invalid variants, and why</summary>
          {plan.invalid.map((line) => (
            <div key={line}>
              <Mark tone="error" /> {line}
            </div>
          ))}
        </details>
      )}
    </Panel>
  );
}

export function PlanView({ plan }: { plan: PlanState }) {
  return (
    <>
      <Header title={plan.title} tone={TONES[plan.verdict]} headline={plan.headline} />
      <div class="section">
        <Details plan={plan} />
        <Placement plan={plan} />
      </div>
      <Findings findings={plan.findings} />
    </>
  );
}
