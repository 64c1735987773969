// What Traffic has to say while it shows no table, or after its connection has ended.

import { Activity, X } from "lucide-preact";
import { useState } from "preact/hooks";
import { site } from "../state/python";
import { Alert, Button, Input } from "../ui/controls";
import { Help } from "../ui/manual";
import { closeTraffic, openTraffic, traffic } from "./traffic";

export function TrafficBanner() {
  const state = traffic.value;
  if (state.step === "closed" || state.step === "showing") return null;
  const close = <Button icon={X} label="Close Traffic" onClick={closeTraffic} />;
  if (state.step === "ended") {
    const actions = (
      <>
        <Button look="outline" onClick={() => openTraffic()}>
          Connect again
        </Button>
        {close}
      </>
    );
    return <Alert action={actions}>Traffic has ended. {state.reason}</Alert>;
  }
  return (
    <div class="banner" role="group" aria-label="Traffic">
      <Activity size={16} aria-hidden />
      {state.step === "locked" && <Unlock wasRefused={state.wasRefused} />}
      {state.step === "connecting" && <p role="status">Connecting to the worker's log…</p>}
      {state.step === "waiting" && (
        <p role="status">
          Waiting for a request. Point your agent at <code>{site.origin}/v1</code>, and each one
          appears here.
        </p>
      )}
      <Help on="Traffic" place="logs#traffic" />
      {close}
    </div>
  );
}

function Unlock({ wasRefused }: { wasRefused: boolean }) {
  const [typed, setTyped] = useState("");
  return (
    <>
      <p role={wasRefused ? "alert" : undefined}>
        {wasRefused && "The worker refused that. "}Traffic shows every client's text, so it needs
        the worker's API key, or the link that the worker printed when it started.
      </p>
      <Input
        type="password"
        aria-label="API key or link"
        placeholder="API key or link"
        focusAtOnce
        value={typed}
        onChange={(text) => setTyped(text ?? "")}
        onKeyDown={({ key }) => key === "Enter" && openTraffic(typed)}
      />
      <Button look="outline" disabled={!typed.trim()} onClick={() => openTraffic(typed)}>
        Show the traffic
      </Button>
    </>
  );
}
