import { once } from "../pointer";
import type { FindingState } from "../state";
import { Code, Mark } from "./basics";

interface Props {
  findings: FindingState[];
  /** Without it, every fix is shown as code to copy. */
  onFix?: (code: string, position: number, python: string) => void;
  onFlame?: () => void;
}

const SHOWS_FLAME = 'run.chart("flame")';

function Fixes({ finding, onFix, onFlame }: Omit<Props, "findings"> & { finding: FindingState }) {
  return (
    <div class="fixes">
      {finding.fixes.map((fix, position) => {
        const text = (
          <>
            <b>{fix.action}</b>
            {fix.cost && `: ${fix.cost}`}
          </>
        );
        const onClick =
          fix.python === SHOWS_FLAME
            ? onFlame
            : onFix && fix.applies && once(() => onFix(finding.code, position, fix.python));
        return onClick ? (
          <button
            type="button"
            key={fix.python}
            class="fix"
            title={fix.applies ? fix.python : undefined}
            onClick={onClick}
          >
            {text}
          </button>
        ) : (
          <details key={fix.python}>
            <summary>{text}</summary>
            <Code text={fix.python} />
          </details>
        );
      })}
    </div>
  );
}

export function Findings({ findings, ...actions }: Props) {
  if (!findings.length) return null;
  return (
    <ul class="findings" aria-label="Findings">
      {findings.map((finding) => (
        <li key={`${finding.trial} ${finding.code}`} data-code={finding.code}>
          <Mark tone={finding.severity} />
          <div>
            {finding.message} <span class="tag">{finding.code}</span>
            <Fixes finding={finding} {...actions} />
          </div>
        </li>
      ))}
    </ul>
  );
}
