import { useEffect, useRef, useState } from "preact/hooks";
import type { Link } from "../link";
import { duration, timeOfDay } from "../words";

const STALE_AFTER_S = 5;

interface Props {
  link: Link;
  /** When the state was made, as Unix time on the kernel's clock. */
  asOf: number;
}

/** For a state that changes only now and then. */
export function AsOf({ link, asOf }: Props) {
  if (link === "connected") return null;
  return link === "lost" ? (
    <span
      class="freshness lost"
      role="status"
      title="The kernel has stopped, or cannot be reached. Run the cell again for a live view."
    >
      disconnected · as of {timeOfDay(asOf)}
    </span>
  ) : (
    <span class="freshness">as of {timeOfDay(asOf)}</span>
  );
}

/** For a state that is sent all the time. The first one may be from a saved notebook. */
export function Freshness({ link, asOf }: Props) {
  const heard = useRef<{ asOf: number; at?: number }>({ asOf });
  if (heard.current.asOf !== asOf) heard.current = { asOf, at: performance.now() };
  const [, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTick(performance.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  if (link === "lost") return <AsOf link={link} asOf={asOf} />;
  if (heard.current.at === undefined) return <AsOf link="unknown" asOf={asOf} />;
  const age = (performance.now() - heard.current.at) / 1000;
  return (
    <span class={age > STALE_AFTER_S ? "freshness stale" : "freshness live"}>
      {age < 2 ? "live" : `updated ${duration(age)} ago`}
    </span>
  );
}
