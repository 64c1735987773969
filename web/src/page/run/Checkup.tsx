// "Check my server": the probes of `harmony doctor`, and what the server did with each.

import { signal } from "@preact/signals";
import { CircleAlert, CircleCheck, CircleHelp } from "lucide-preact";
import { useEffect, useState } from "preact/hooks";
import { count } from "../../format";
import type { ProbeOutcome } from "../../runtime/messages";
import { describe } from "../../runtime/protocol";
import { callWithin } from "../state/python";
import { Alert, Verdict, Waiting, withCode } from "../ui/controls";
import { Dialog } from "../ui/overlays";
import { LOADING_SECONDS, target } from "./worker";

const MARKS = {
  true: { Icon: CircleCheck, tone: "good", label: "Right" },
  false: { Icon: CircleAlert, tone: "error", label: "Fault" },
  null: { Icon: CircleHelp, tone: "muted", label: "Could not tell" },
};

export const checking = signal(false);
const close = () => (checking.value = false);

export function Checkup() {
  const [findings, setFindings] = useState<ProbeOutcome[]>([]);
  const [end, setEnd] = useState<{ failure?: string }>();
  const [worker] = useState(target.peek());
  useEffect(() => {
    const request = new AbortController();
    const onEvent = (finding: ProbeOutcome) => setFindings((earlier) => [...earlier, finding]);
    const patience = { seconds: LOADING_SECONDS, subject: worker.url, signal: request.signal };
    callWithin("servers.examine", { worker }, { ...patience, onEvent }).then(
      () => setEnd({}),
      (error: unknown) => setEnd({ failure: describe(error) }),
    );
    return () => request.abort();
  }, []);

  const [faults, unclear] = [false, null].map((ok) => findings.filter((f) => f.ok === ok).length);
  return (
    <Dialog title="Check my server" wide onClose={close}>
      <p class="muted">
        These probes go to the chat API of <b>{worker.model}</b>, as an agent's requests would, to
        see how the server itself handles Harmony. <code>harmony doctor</code> sends the same.
      </p>
      {!end ? (
        <Waiting onCancel={close}>{`Sending probe ${findings.length + 1}…`}</Waiting>
      ) : end.failure ? (
        <Alert>{withCode(end.failure)}</Alert>
      ) : (
        <Verdict tone={faults || unclear ? "warning" : "good"}>
          {count(faults ?? 0, "fault")} in {count(findings.length, "probe")}.
          {Boolean(unclear) && ` ${unclear} could not tell.`}
        </Verdict>
      )}
      <ul class="box list probes" aria-label="Probes" tabIndex={0}>
        {findings.map(({ name, ok, did, right, fix }) => {
          const { Icon, tone, label } = MARKS[`${ok}`];
          return (
            <li key={name} class="finding">
              <Icon size={14} class={tone} role="img" aria-label={label} />
              <div>
                <b>{name}</b>
                <dl>
                  {Object.entries({ "It did": did, Right: right, Fix: fix }).map(
                    ([term, text]) =>
                      text && (
                        <>
                          <dt>{term}</dt>
                          <dd>{withCode(text)}</dd>
                        </>
                      ),
                  )}
                </dl>
              </div>
            </li>
          );
        })}
      </ul>
    </Dialog>
  );
}
