import { render as mount } from "preact";
import { useErrorBoundary, useMemo } from "preact/hooks";
import { useLink } from "./link";
import type { Model } from "./model";
import { PlannerView } from "./plan/PlannerView";
import { PlanView } from "./plan/PlanView";
import { SearchView } from "./plan/SearchView";
import { steadyUnderThePointer } from "./pointer";
import { RunView } from "./run/RunView";
import styles from "./styles.css";
import { isDark, onThemeChange } from "./theme";

function useParsed(json: string | undefined) {
  return useMemo(() => JSON.parse(json ?? "null"), [json]);
}

function View({ model, dark }: { model: Model; dark: boolean }) {
  const state = useParsed(model.get("_state"));
  const tail = useParsed(model.get("_tail"));
  const link = useLink(model);
  const send = (message: unknown) => model.send(message);
  if (!state) return null;
  switch (model.get("_kind")) {
    case "run":
      return <RunView snapshot={state} tail={tail} send={send} dark={dark} link={link} />;
    case "planner":
      return <PlannerView planner={state} send={send} link={link} />;
    case "search":
      return <SearchView search={state} link={link} />;
    default:
      return <PlanView plan={state} />;
  }
}

function Frame({ model }: { model: Model }) {
  const [error, retry] = useErrorBoundary();
  const dark = isDark();
  return (
    <div class={`rlwidget ${dark ? "dark" : "light"}`}>
      {error ? (
        <p class="problem" role="alert">
          rlwidget could not draw this view ({String(error)}). Training is not affected.{" "}
          <button type="button" onClick={retry}>
            Try again
          </button>
        </p>
      ) : (
        <View model={model} dark={dark} />
      )}
    </div>
  );
}

function render({ model, el }: { model: Model; el: HTMLElement }) {
  const host = el.appendChild(document.createElement("div"));
  host.className = "rlwidget-host";
  // Otherwise JupyterLab reads what is typed here as notebook commands.
  host.dataset.lmSuppressShortcuts = "true";
  // VS Code's shortcuts see only the host, and cannot tell that a box inside it has the focus.
  host.addEventListener("keydown", (event) => {
    const isInBox = (event.composedPath()[0] as Element).matches("input, textarea, select");
    if (isInBox && !event.ctrlKey && !event.metaKey) event.stopPropagation();
  });
  const root = host.attachShadow({ mode: "open" });
  root.appendChild(document.createElement("style")).textContent = styles;
  const container = root.appendChild(document.createElement("div"));
  steadyUnderThePointer(container);

  // The static summary is a separate output, for when this view is not there.
  const hider = el.appendChild(document.createElement("style"));
  const summary = model.get("_summary_class");
  if (summary) hider.textContent = `.${summary} { display: none }`;

  let isQueued = false;
  let isMounted = true;
  const draw = () => {
    isQueued = false;
    if (isMounted) mount(<Frame model={model} />, container);
  };
  // A snapshot and its tail arrive together: draw once for both.
  const queueDraw = () => {
    if (!isQueued) queueMicrotask(draw);
    isQueued = true;
  };
  const events = ["change:_state", "change:_tail"];
  for (const event of events) model.on(event, queueDraw);
  const stopWatchingTheme = onThemeChange(queueDraw);
  draw();

  return () => {
    isMounted = false;
    for (const event of events) model.off(event, queueDraw);
    stopWatchingTheme();
    mount(null, container);
    host.remove();
    hider.remove();
  };
}

export default { render };
