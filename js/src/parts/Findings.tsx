import type { Finding } from "../state";
import { Code, Mark } from "./basics";

interface Props {
  findings: Finding[];
  /** Without it, every fix is shown as code to copy. */
  onFix?: (code: string, position: number) => void;
}

function Fixes({ finding, onFix }: { finding: Finding; onFix: Props["onFix"] }) {
  return (
    <div class="fixes">
      {finding.fixes.map((fix, position) => {
        const [action, ...cost] = fix.summary.split(": ");
        const text = (
          <>
            <b>{action}</b>
            {cost.length > 0 && `: ${cost.join(": ")}`}
          </>
        );
        return onFix && fix.applies ? (
          <button
            type="button"
            key={fix.summary}
            class="fix"
            title={fix.python}
            onClick={() => onFix(finding.code, position)}
          >
            {text}
          </button>
        ) : (
          <details key={fix.summary}>
            <summary>{text}</summary>
            <Code text={fix.python} />
          </details>
        );
      })}
    </div>
  );
}

export function Findings({ findings, onFix }: Props) {
  if (!findings.length) return null;
  return (
    <ul class="findings" aria-label="Findings">
      {findings.map((finding) => (
        <li key={`${finding.trial} ${finding.code}`} data-code={finding.code}>
          <Mark tone={finding.severity} />
          <div>
            {finding.message} <span class="tag">{finding.code}</span>
            <Fixes finding={finding} onFix={onFix} />
          </div>
        </li>
      ))}
    </ul>
  );
}
