import { signal } from "@preact/signals";
import { h, type FunctionComponent } from "preact";
import { useEffect } from "preact/hooks";
import { complain } from "../state/view";

/** A component whose code is fetched when it is first shown. */
export function onDemand<Props extends object>(load: () => Promise<FunctionComponent<Props>>) {
  const loaded = signal<FunctionComponent<Props> | null>(null);
  return function OnDemand(props: Props) {
    useEffect(() => {
      if (loaded.peek()) return;
      load().then(
        (view) => (loaded.value = view),
        () => complain("A part of the page could not be loaded. Reload it."),
      );
    }, []);
    return loaded.value && h(loaded.value, props);
  };
}
