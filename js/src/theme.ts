/** Hosts mark their theme on the page; `prefers-color-scheme` does not follow them. */
export function isDark(): boolean {
  const { body, documentElement: html } = document;
  if (body.dataset.jpThemeLight) return body.dataset.jpThemeLight === "false";
  if (body.dataset.vscodeThemeKind) return !body.dataset.vscodeThemeKind.includes("light");
  if (html.hasAttribute("theme")) return html.getAttribute("theme") === "dark";
  if (body.matches(".dark, .light")) return body.matches(".dark");
  return matchMedia("(prefers-color-scheme: dark)").matches;
}

export function onThemeChange(listener: () => void): () => void {
  const observer = new MutationObserver(listener);
  const attributeFilter = ["data-jp-theme-light", "data-vscode-theme-kind", "theme", "class"];
  for (const element of [document.body, document.documentElement]) {
    observer.observe(element, { attributeFilter });
  }
  const query = matchMedia("(prefers-color-scheme: dark)");
  query.addEventListener("change", listener);
  return () => {
    observer.disconnect();
    query.removeEventListener("change", listener);
  };
}
