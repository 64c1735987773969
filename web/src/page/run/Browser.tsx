// The settings and the state of a model in this browser.

import { FolderOpen, Trash2, X } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { formatBytes } from "../../format";
import { complain, question } from "../state/view";
import { Button, Cancel, Field, Input, Waiting } from "../ui/controls";
import { Dialog } from "../ui/overlays";
import { pickFiles } from "../ui/transfer";
import * as model from "./browser-model";
import { running, stop } from "./runner";
import { GPT_OSS, modelName, SMALL_MODEL } from "./settings";

const DEVICES = { webgpu: "WebGPU", wasm: "WebAssembly" };
const TRANSLATED =
  "This is not gpt-oss. It does not speak Harmony: its tokens are translated through its own template.";

export function BrowserSettings() {
  useEffect(() => void model.listDownloads(), []);
  const folder = model.folder.value;
  return (
    <>
      <div class="row ends address">
        <Field label={folder ? "Model folder" : "Model: a hub id or a URL"} wide>
          <Input
            class="code"
            list="models"
            placeholder="owner/name"
            disabled={running.value}
            readOnly={folder !== null}
            value={folder?.name ?? modelName.value}
            onChange={(name) => (modelName.value = name ?? "")}
          />
        </Field>
        <datalist id="models">
          <option value={GPT_OSS.name} />
          <option value={SMALL_MODEL.name} />
        </datalist>
        <Button
          look="outline"
          icon={folder ? X : FolderOpen}
          disabled={running.value}
          onClick={() => {
            if (folder) model.folder.value = null;
            else pickFiles({ webkitdirectory: true }, model.useFolder);
          }}
        >
          {folder ? "Close folder" : "Folder…"}
        </Button>
      </div>
      <ModelStatus />
      {model.downloads.value.length > 0 && <Downloads />}
    </>
  );
}

function ModelStatus() {
  const state = model.modelState.value;
  if (state.step === "loading") {
    const total = state.plan.download_size;
    const downloading = total === null || state.done < total;
    const amount = `${formatBytes(state.done)}${total ? ` of ${formatBytes(total)}` : ""}`;
    const bar = downloading && total ? { value: state.done, max: total } : {};
    return (
      <div class="row status">
        <progress key={Boolean(bar.max)} aria-label="Loading the model" {...bar} />
        <span class="number">{downloading ? `Downloading ${amount}` : "Starting the model"}</span>
        <Cancel onClick={stop} />
      </div>
    );
  }
  if (state.step === "ready") {
    const { name, device, dtype, harmony } = state.plan;
    return (
      <div class="row status">
        <p class="connected">
          <b>{name}</b> is loaded on {DEVICES[device]} as {dtype}. {!harmony && TRANSLATED}
          {state.source !== model.chosenModel.value && " Run loads the one above in its place."}
        </p>
        <Button disabled={running.value} onClick={() => void model.unloadModel().catch(complain)}>
          Unload
        </Button>
      </div>
    );
  }
  if (state.step === "checking" || state.step === "asking")
    return <Waiting onCancel={stop}>Looking at the model…</Waiting>;
  return <p class="status">It runs on this device. Nothing is downloaded until you press Run.</p>;
}

function askToDelete(name: string, bytes: number): void {
  question.value = {
    title: "Delete this download?",
    text: `To run ${name} again, the browser must download its ${formatBytes(bytes)} again.`,
    action: "Delete the download",
    run: () => void model.deleteDownload(name).catch(complain),
  };
}

function Downloads() {
  return (
    <ul class="downloads" aria-label="Downloaded models">
      {model.downloads.value.map(({ name, bytes }) => (
        <li key={name} class="row">
          <code class="clipped">{name}</code>
          <span class="muted number">{formatBytes(bytes)} stored</span>
          <Button
            icon={Trash2}
            label={`Delete the download of ${name}`}
            disabled={running.value}
            onClick={() => askToDelete(name, bytes)}
          />
        </li>
      ))}
    </ul>
  );
}

export function DownloadQuestion() {
  const state = model.modelState.value;
  if (state.step !== "asking") return null;
  const { name, download_size, device } = state.plan;
  const size = download_size === null ? "files of unknown size" : formatBytes(download_size);
  return (
    <Dialog title={`Download ${size}?`} onClose={() => state.answer(false)}>
      <p>
        <code>{name}</code> will run on {DEVICES[device]} and needs about its size in memory. The
        browser keeps the download until you delete it.
      </p>
      <div class="row actions">
        <Button look="outline" onClick={() => state.answer(false)}>
          Not now
        </Button>
        <Button look="primary" onClick={() => state.answer(true)}>
          Download and run
        </Button>
      </div>
    </Dialog>
  );
}
