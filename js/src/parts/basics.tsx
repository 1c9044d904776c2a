import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { MEANING, phaseColour } from "../words";

/** A word with its meaning in a tooltip. */
export function Term({ of, children }: { of: string; children: ComponentChildren }) {
  return <abbr title={MEANING[of]}>{children}</abbr>;
}

export function Unknown({ why }: { why: string }) {
  return (
    <abbr class="muted" title={why}>
      unknown
    </abbr>
  );
}

const MARKS: Record<string, string> = { good: "✓", error: "✕", warning: "!", info: "i" };

export function Mark({ tone }: { tone: string }) {
  return (
    <span class={`mark ${tone}`} role="img" aria-label={tone}>
      {MARKS[tone]}
    </span>
  );
}

export function Header(props: {
  title: string;
  tone?: string;
  headline: string;
  /** How fresh it is. */
  status?: ComponentChildren;
  /** Keeps its height as the headline changes, for a view with controls below it. */
  isSteady?: boolean;
  children?: ComponentChildren;
}) {
  return (
    <div class={props.isSteady ? "header steady" : "header"}>
      <div class="lead">
        <div class="headline">
          {props.tone && <Mark tone={props.tone} />}
          <span>{props.headline}</span>
        </div>
        <div class="byline">
          <span class="title">{props.title}</span>
          {props.status}
        </div>
      </div>
      {props.children}
    </div>
  );
}

export function Panel(props: {
  title: ComponentChildren;
  wide?: boolean;
  children: ComponentChildren;
}) {
  return (
    <div class={props.wide ? "panel wide" : "panel"}>
      <div class="caption">{props.title}</div>
      {props.children}
    </div>
  );
}

export function Choice<T>(props: {
  label: string;
  options: [value: T, text: string, hint?: string][];
  value: T;
  onChange: (value: T) => void;
}) {
  return (
    <fieldset class="choice" aria-label={props.label}>
      {props.options.map(([value, text, hint]) => (
        <button
          type="button"
          key={text}
          title={hint}
          aria-pressed={value === props.value}
          onClick={() => props.onChange(value)}
        >
          {text}
        </button>
      ))}
    </fieldset>
  );
}

async function copy(text: string): Promise<void> {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Over plain HTTP, as to a cluster's head node, there is no clipboard API.
  const area = document.body.appendChild(document.createElement("textarea"));
  area.value = text;
  area.select();
  const isCopied = document.execCommand("copy");
  area.remove();
  if (!isCopied) throw new Error("not copied");
}

/** While it `isStale`, newer text is on its way, and a click waits for that. */
export function Code({ text, isStale }: { text: string; isStale?: boolean }) {
  const [outcome, setOutcome] = useState<[string, string]>();
  const [isWanted, setWanted] = useState(false);
  const copyNow = () =>
    copy(text).then(
      () => setOutcome([text, "Copied"]),
      () => setOutcome([text, "Select it to copy"]),
    );
  useEffect(() => {
    if (!isWanted || isStale) return;
    setWanted(false);
    copyNow();
  }, [isWanted, isStale]);
  const onClick = () => (isStale ? setWanted(true) : copyNow());
  return (
    <div class="code">
      <code>{text}</code>
      <button type="button" onClick={onClick}>
        {outcome?.[0] === text ? outcome[1] : "Copy"}
      </button>
    </div>
  );
}

export function Swatch({ phase }: { phase: string }) {
  return <span class={`swatch ${phase}`} style={{ "--colour": phaseColour(phase) }} />;
}

export function Legend(props: {
  phases: string[];
  onPick?: (phase: string) => void;
  children?: ComponentChildren;
}) {
  const { phases, onPick, children } = props;
  const entry = (phase: string) => (
    <>
      <Swatch phase={phase} />
      <Term of={phase}>{phase === "build" ? "start-up" : phase}</Term>
    </>
  );
  return (
    <div class="legend">
      {phases.map((phase) =>
        onPick ? (
          <button type="button" class="plain" key={phase} onClick={() => onPick(phase)}>
            {entry(phase)}
          </button>
        ) : (
          <span key={phase}>{entry(phase)}</span>
        ),
      )}
      {children}
    </div>
  );
}

/** Parts of a whole, side by side. `of` is the value that fills the bar. */
export function PhaseBar(props: { phases: Record<string, number>; of: number; unit: string }) {
  return (
    <div class="stack">
      {Object.entries(props.phases).map(([phase, value]) => (
        <span
          key={phase}
          class={`swatch ${phase}`}
          title={`${phase}: ${value.toPrecision(2)} ${props.unit}`}
          style={{ width: `${(100 * value) / props.of}%`, "--colour": phaseColour(phase) }}
        />
      ))}
    </div>
  );
}

export function Meter({ share, colour }: { share: number; colour: string }) {
  return (
    <span class="meter">
      <span style={{ width: `${100 * Math.min(1, share)}%`, background: colour }} />
    </span>
  );
}
