// What the page has to say: Python's state, a shared link, a failed save, and passing messages.

import { Link, Table, X } from "lucide-preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { formatNumber } from "../../format";
import { awaitedLog, forgetLog } from "../logs/return";
import { TrafficBanner } from "../logs/TrafficBanner";
import { exportAll } from "../state/backup";
import { saveState } from "../state/database";
import { openAddress, openFile } from "../state/files";
import { busy, python, status } from "../state/python";
import { anyDocument, linked } from "../state/start";
import * as store from "../state/store";
import { complain, toast } from "../state/view";
import { Alert, Button } from "../ui/controls";
import { pickFiles } from "../ui/transfer";

const SLOW_JOB_MS = 3000;
const TOAST_MS = 3000;
const TOAST_WITH_ACTION_MS = 10_000;

export function Banners() {
  const current = status.value;
  const retry = (
    <Button look="outline" onClick={() => python.restart()}>
      Try again
    </Button>
  );
  const save = (
    <Button look="outline" onClick={() => void exportAll().catch(complain)}>
      Export all
    </Button>
  );
  const leave = () => (store.current.value = store.origin.value ?? anyDocument());
  return (
    <div class="banners">
      {current.state === "failed" && <Alert action={retry}>{current.message}</Alert>}
      {saveState.value === "failed" && (
        <Alert action={save}>
          The browser's storage is blocked or full, so export your work to keep it.
        </Alert>
      )}
      <AwaitedLog />
      <TrafficBanner />
      {linked.value && (
        <div class="banner">
          <Link size={16} aria-hidden />
          <p>You are viewing a shared link. If you edit it, it joins your conversations.</p>
          <Button look="outline" onClick={leave}>
            Back to my conversation
          </Button>
          <Button look="outline" onClick={() => linked.value?.keep()}>
            Keep it
          </Button>
        </div>
      )}
    </div>
  );
}

function AwaitedLog() {
  if (!awaitedLog.value) return null;
  const { name, row, url } = awaitedLog.value;
  function openAgain(): void {
    if (url) openAddress(url).catch(complain);
    else pickFiles({}, ([file]) => file && void openFile(file).catch(complain));
  }
  return (
    <div class="banner">
      <Table size={16} aria-hidden />
      <p>
        You were at row {formatNumber(row + 1)} of {name}. The page has kept no copy of that file.
      </p>
      <Button look="outline" onClick={openAgain}>
        {url ? "Fetch it again" : "Choose it again"}
      </Button>
      <Button icon={X} label="Leave it closed" onClick={forgetLog} />
    </div>
  );
}

export function PythonProgress() {
  const current = status.value;
  const [slow, setSlow] = useState(false);
  const working = busy.value && current.state === "ready";
  useEffect(() => {
    const timer = working ? setTimeout(setSlow, SLOW_JOB_MS, true) : undefined;
    return () => {
      clearTimeout(timer);
      setSlow(false);
    };
  }, [working]);

  if (current.state !== "loading" && !slow) return null;
  const bar = current.state === "loading" ? { value: current.fraction } : {};
  return (
    <div class="python-progress">
      <span role="status">{current.state === "loading" ? current.step : "Python is working"}…</span>
      <progress key={current.state} aria-label="Python" {...bar} />
      {slow && (
        <Button look="outline" onClick={() => python.cancel()}>
          Cancel
        </Button>
      )}
    </div>
  );
}

export function Toast() {
  const current = toast.value;
  const ref = useRef<HTMLDivElement>(null);
  const dismiss = () => (toast.value = null);
  useLayoutEffect(() => {
    // As a popover it shows above an open dialog too.
    ref.current?.togglePopover(false);
    ref.current?.togglePopover(true);
    if (!current || current.problem || current.lasting) return;
    const timer = setTimeout(dismiss, current.action ? TOAST_WITH_ACTION_MS : TOAST_MS);
    return () => clearTimeout(timer);
  }, [current]);

  return (
    <aside aria-label="Notifications" aria-live="polite">
      {current && (
        <div ref={ref} class={current.problem ? "toast problem" : "toast"} popover="manual">
          <p role={current.problem ? "alert" : undefined}>{current.text}</p>
          {current.action && (
            <Button
              aria-keyshortcuts={current.action.label === "Cancel" ? "Escape" : undefined}
              onClick={() => {
                dismiss();
                current.action?.run();
              }}
            >
              {current.action.label}
            </Button>
          )}
          <Button icon={X} label="Dismiss" onClick={dismiss} />
        </div>
      )}
    </aside>
  );
}
