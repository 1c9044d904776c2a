// Whether the kernel that made a view is still there. A busy kernel is silent too, so silence
// proves nothing: only the host knows.

import { useEffect, useState } from "preact/hooks";
import type { Model } from "./model";

export type Link = "connected" | "lost" | "unknown";

function linkOf(model: Model): Link {
  const manager = model.widget_manager;
  // Other hosts have no kernel object, or one that only imitates Jupyter's.
  const isJupyter = document.getElementById("jupyter-config-data") !== null;
  if (!isJupyter || !manager || !("kernel" in manager)) return "unknown";
  const { kernel } = manager;
  if (kernel?.connectionStatus !== "connected" || /dead|restarting/.test(kernel.status)) {
    return "lost";
  }
  // A kernel that has been restarted no longer has this widget's channel.
  return kernel.hasComm?.(model.get("_comm_id") ?? "") === false ? "lost" : "connected";
}

export function useLink(model: Model): Link {
  const [link, setLink] = useState(() => linkOf(model));
  useEffect(() => {
    const timer = setInterval(() => setLink(linkOf(model)), 500);
    return () => clearInterval(timer);
  }, [model]);
  return link;
}
