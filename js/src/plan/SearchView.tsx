import type { ComponentChildren } from "preact";
import type { Link } from "../link";
import { Code, Header, Legend, PhaseBar } from "../parts/basics";
import { Freshness } from "../parts/Freshness";
import { once } from "../pointer";
import type { SearchState } from "../state";
import { number, PHASES } from "../words";

const sum = (phases: Record<string, number> | null) =>
  Object.values(phases ?? {}).reduce((a, b) => a + b, 0);

export function SearchView({
  search,
  link,
  changes = [],
  onTrade,
  children,
}: {
  search: SearchState;
  link: Link;
  /** What "Use the best" would change. */
  changes?: string[];
  onTrade?: (python: string) => void;
  children?: ComponentChildren;
}) {
  const { candidates } = search;
  const longest = Math.max(...candidates.map(({ phases }) => sum(phases)));
  const present = ["build", "training", ...PHASES].filter((phase) =>
    candidates.some(({ phases }) => phases?.[phase]),
  );
  return (
    <div class="search">
      <Header
        title={`Measured in real runs · ${search.elapsed} s of ${number(search.budget)} s`}
        headline={
          !search.done && link === "lost"
            ? "The kernel cannot be reached, so this search is no longer shown."
            : search.headline
        }
        status={
          (link === "lost" ? !children : !search.done) && (
            <Freshness link={link} asOf={search.as_of} />
          )
        }
      >
        {!search.done && link !== "lost" && (
          <progress aria-label="Time used" max={search.budget} value={search.elapsed} />
        )}
        {children}
      </Header>
      <div class="section">
        {changes.length > 0 && (
          <p class="best-changes">
            <b>Use the best</b> changes {changes.join("; ")}
          </p>
        )}
        <div class="candidates">
          {candidates.map(({ label, phases, figure, status, reason, best }) => (
            <div key={label} class={best ? "candidate best" : "candidate"}>
              <span>{label}</span>
              <div>
                {phases && <PhaseBar phases={phases} of={longest} unit={search.unit} />}
                {status !== "measured" && (
                  <span class="muted">
                    {reason
                      ? `${status === "rejected" ? "not chosen" : status}: ${reason}`
                      : `${status}…`}
                  </span>
                )}
              </div>
              <span class="figure">{figure}</span>
            </div>
          ))}
        </div>
        {present.length > 0 && (
          <Legend phases={present}>
            <span>{search.caption}: shorter is faster</span>
          </Legend>
        )}
        {search.notes.map((note) => (
          <p key={note}>{note}</p>
        ))}
        {search.python && !children && <Code text={search.python} />}
        {search.trade_offs.length > 0 && (
          <p class="caption">
            These were faster still in one run, but they change what is learned or reported
          </p>
        )}
        {search.trade_offs.map(({ label, speedup, change, python }) => (
          <div key={label} class="trade-off">
            <p>
              <b>
                {speedup.toFixed(1)}× with {label}.
              </b>{" "}
              {change}
            </p>
            {onTrade ? (
              <button type="button" onClick={once(() => onTrade(python))}>
                Use this
              </button>
            ) : (
              <Code text={python} />
            )}
          </div>
        ))}
      </div>
    </div>
  );
}
