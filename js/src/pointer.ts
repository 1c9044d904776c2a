// Keeps clicks on what they were aimed at.

/** For a button that is done after one click. */
export const once = (action: () => void) => (event: MouseEvent) => {
  if (event.detail < 2) action();
};

export function steadyUnderThePointer(container: HTMLElement): void {
  // The second click of a double click must not hit what has slid under it since the first.
  let aimedAt: Element | null = null;
  const onClick = (event: MouseEvent) => {
    const control = (event.target as Element).closest("button, summary");
    if (event.detail < 2 || !aimedAt) aimedAt = control;
    if (control === aimedAt) return;
    event.preventDefault();
    event.stopPropagation();
  };
  container.addEventListener("click", onClick, { capture: true });

  // The header has room for most headlines. A longer one scrolls until the pointer has left.
  container.addEventListener("pointerenter", () => {
    const height = container.querySelector(".steady .lead")?.getBoundingClientRect().height;
    if (height) container.style.setProperty("--held-height", `${height}px`);
  });
  container.addEventListener("pointerleave", () => container.style.removeProperty("--held-height"));
}
