// The settings and the state of a model's server: our worker, Ollama, llama-server or another.

import { computed, signal } from "@preact/signals";
import { Plug, Radar, Stethoscope } from "lucide-preact";
import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { count } from "../../format";
import type { BlockedServer, ModelListing, ServerKind } from "../../runtime/messages";
import { describe } from "../../runtime/protocol";
import { callWithin } from "../state/python";
import { Alert, Button, Field, Input, Select, Waiting, withCode } from "../ui/controls";
import { Checkup, checking } from "./Checkup";
import { askedFor } from "./history";
import { running, shown } from "./runner";
import { backend, serverModel, workerUrl } from "./settings";
import * as worker from "./worker";

const USUAL_PORTS = new Map([
  [8000, "harmony serve or vLLM"],
  [11434, "Ollama"],
  [1234, "LM Studio"],
  [8080, "llama-server"],
  [30000, "SGLang"],
]);

const SENT = {
  tokens: "It is sent the token ids of the prompt on this page.",
  text: "It is sent the prompt on this page, as raw text.",
  messages:
    "It takes only messages and renders the prompt itself, so that may not be the one on this page.",
};
const NOT_HARMONY =
  "This model does not speak Harmony: it gets the messages through its own template.";

export function ServerSettings() {
  useLayoutEffect(worker.watchConnection, []);
  const connect = () => void worker.connect();
  const connectOnEnter = (event: KeyboardEvent) => event.key === "Enter" && connect();
  const now = worker.connection.value;
  const names = worker.listing.value?.language.map(({ id }) => id) ?? [];
  const chosen = worker.languageModel.value?.id;
  return (
    <>
      <div class="row ends wraps address">
        <Field label="Server URL" wide>
          <Input
            class="code"
            inputMode="url"
            placeholder={worker.DEFAULT_WORKER_URL}
            value={workerUrl.value}
            onChange={(url) => {
              workerUrl.value = url ?? "";
              serverModel.value = "";
            }}
            onKeyDown={connectOnEnter}
          />
        </Field>
        <Field label="API key">
          <Input
            type="password"
            placeholder="if it has one"
            value={worker.serverKey.value}
            onChange={(key) => worker.setServerKey(key ?? "")}
            onKeyDown={connectOnEnter}
          />
        </Field>
        <Button look="outline" icon={Plug} onClick={connect}>
          Connect
        </Button>
      </div>
      {names.length > 1 && (
        <Field label="Model">
          <Select
            label="Model on the server"
            value={chosen ?? ""}
            choices={{
              ...(!chosen && { "": `Choose one of ${names.length}` }),
              ...Object.fromEntries(names.map((name) => [name, name])),
            }}
            onChange={(name) => (serverModel.value = name)}
          />
        </Field>
      )}
      <Status />
      {((now.state === "failed" && !now.lost) || worker.listing.value?.is_unlisted) && (
        <Field label="Model, for a provider that lists none">
          <Input
            class="code address"
            value={serverModel.value}
            onChange={(name) => (serverModel.value = name ?? "")}
            onKeyDown={connectOnEnter}
          />
        </Field>
      )}
      {(now.state === "none" || now.state === "failed") && <Search />}
      {checking.value && <Checkup />}
    </>
  );
}

function Status() {
  const now = worker.connection.value;
  const command = worker.restartCommand.value;
  if (now.state === "connecting") {
    return <Waiting onCancel={worker.cancelConnecting}>Connecting…</Waiting>;
  }
  if (now.state === "connected") return <Connected {...now.listing} />;
  if (now.state === "failed") {
    return (
      <Alert>
        Not connected.{" "}
        {now.lost && now.isSilent ? "The server has stopped answering." : withCode(now.reason)}
        {command && now.isSilent && "\nTo start it again: "}
        {command && now.isSilent && <code>{command}</code>}
      </Alert>
    );
  }
  return (
    <p class="status">
      Not connected. Start one with{" "}
      <code>{command ?? `harmony serve${worker.allowingThisPage}`}</code>, or give the address of
      Ollama, LM Studio, llama-server, vLLM or a provider.
    </p>
  );
}

const target = computed(() => (worker.target.value.model ? worker.target.value : null));

function Connected({ language, speech }: ModelListing) {
  const [{ manner, failure }, setState] = useState<{ manner?: ServerKind; failure?: string }>({});
  const asked = target.value;
  // A failure may have been a passing one. It is asked again on request, or once a run has worked.
  const [attempt, setAttempt] = useState(0);
  const askAgain = () => setAttempt(attempt + 1);
  const finished = shown.value?.outcome === "finished" ? shown.value.time : null;
  useEffect(() => {
    if (failure && finished) askAgain();
  }, [finished]);
  useEffect(() => {
    setState({});
    if (!asked) return;
    const request = new AbortController();
    const patience = {
      seconds: worker.LOADING_SECONDS,
      subject: asked.url,
      signal: request.signal,
    };
    callWithin("servers.describe", { worker: asked }, patience).then(
      (manner) => setState({ manner }),
      (error: unknown) => request.signal.aborted || setState({ failure: describe(error) }),
    );
    return () => request.abort();
  }, [asked, attempt]);

  const [model, run] = [worker.languageModel.value, shown.value];
  if (!model) {
    const lack = language.length ? "Choose a model." : "The server has no language model yet.";
    return (
      <p class="status connected">
        {speech ? (
          <>
            Connected to <b>{speech.id}</b>, which only speaks.
          </>
        ) : (
          `Connected. ${lack}`
        )}
      </p>
    );
  }
  if (failure)
    return (
      <Alert
        action={
          <Button look="outline" onClick={askAgain}>
            Try again
          </Button>
        }
      >
        The server lists {model.id}, but cannot run it. {failure}
      </Alert>
    );
  const where = model.engine ? `the ${model.engine} engine` : manner?.name;
  const isOther = run?.backend === "worker" && askedFor(run) !== model.id && !running.value;
  return (
    <div class="row status wraps">
      <p class="connected">
        Connected to <b>{model.id}</b>
        {where && ` on ${where}`}. {manner && (manner.harmony ? SENT[manner.takes] : NOT_HARMONY)}
        {isOther && ` The run below was made by another model, ${run.model}.`}
      </p>
      {manner?.harmony && (
        <Button look="outline" icon={Stethoscope} onClick={() => (checking.value = true)}>
          Check my server
        </Button>
      )}
    </div>
  );
}

type Found = { usually: string } & (ModelListing | BlockedServer);

const found = signal<Found[] | null>(null);
const search = signal<AbortController | null>(null);

/** Only ever on a click: a page has no business trying a machine's ports by itself. */
export async function lookForServers(): Promise<void> {
  backend.value = "worker";
  search.value?.abort();
  const { signal } = (search.value = new AbortController());
  const answers = await Promise.all(
    [...USUAL_PORTS].map(async ([port, usually]) => {
      const url = `http://127.0.0.1:${port}`;
      const patience = { seconds: worker.PATIENCE_SECONDS, subject: url, signal };
      const answer = await callWithin("servers.look", { url }, patience).catch(() => null);
      return answer && { ...answer, usually };
    }),
  );
  if (signal.aborted) return;
  search.value = null;
  const [first, second] = (found.value = answers.filter((answer) => answer !== null));
  if (first && !second && !("obstacle" in first)) await worker.switchTo(first.url);
}

function Search() {
  function cancel(): void {
    search.value?.abort();
    search.value = null;
  }
  if (search.value) return <Waiting onCancel={cancel}>Looking on this machine…</Waiting>;
  const servers = found.value;
  return (
    <>
      <div class="row status wraps">
        <Button look="outline" icon={Radar} onClick={() => void lookForServers()}>
          Look on this machine
        </Button>
        <p role="status">
          {servers?.length === 0 ? "No server answered on" : "It tries"} the ports{" "}
          {[...USUAL_PORTS.keys()].join(", ")}.
        </p>
      </div>
      {Boolean(servers?.length) && (
        <ul class="found" aria-label="Servers on this machine">
          {servers?.map((server) => (
            <li key={server.url} class="row status">
              <p>
                <code>{server.url}</code>, usually {server.usually}:{" "}
                {"obstacle" in server
                  ? withCode(server.obstacle)
                  : `${count(server.language.length, "model")}.`}
              </p>
              <Button
                look="outline"
                label={`Use ${server.url}`}
                onClick={() => void worker.switchTo(server.url)}
              >
                Use
              </Button>
            </li>
          ))}
        </ul>
      )}
    </>
  );
}
