// Before any model has been chosen: the three ways to get an answer.

import { Copy, Play, Radar } from "lucide-preact";
import { useEffect, useState } from "preact/hooks";
import { findAdapter } from "../../bridge/gpu";
import { formatBytes } from "../../format";
import { Doc } from "../state/documents";
import { draftOf, EXAMPLES, PLAIN_QUESTION } from "../state/examples";
import { current, open } from "../state/store";
import { toast } from "../state/view";
import { Button } from "../ui/controls";
import { copyText } from "../ui/transfer";
import { run, running } from "./runner";
import { lookForServers } from "./Server";
import { backend, GPT_OSS, modelName, SMALL_MODEL } from "./settings";
import { allowingThisPage } from "./worker";

const NEEDS = "It needs about 16 GB of memory.";

/** A first look, which sends no request. Run takes a closer one before it downloads. */
async function judgeBrowser(): Promise<{ fits: boolean; text: string }> {
  const { deviceMemory } = navigator as { deviceMemory?: number };
  const adapter = await findAdapter();
  const no = (why: string) => ({ fits: false, text: `It does not fit this browser: ${why}.` });
  if (!adapter) return no("there is no WebGPU");
  if (adapter.isSoftware) return no("its WebGPU has no GPU behind it");
  if (!adapter.features.has("shader-f16")) return no("the GPU offers it no 16-bit floats");
  // Some browsers report 8 for anything more.
  if (!deviceMemory || deviceMemory === 8) {
    return { fits: true, text: "This browser has WebGPU, and does not tell how much memory." };
  }
  if (deviceMemory * 2 ** 30 < GPT_OSS.bytes) return no(`the machine has about ${deviceMemory} GB`);
  return { fits: true, text: `This browser has WebGPU, and about ${deviceMemory} GB.` };
}

function runHere(name: string): void {
  modelName.value = name;
  void run();
}

/** After a tool's result, the small model only calls that tool again. A user's own text stays. */
function runSmallModel(): void {
  const { isKept, name } = current.value;
  const isOpeningExample = !isKept.value && name.value === EXAMPLES[0].title;
  if (isOpeningExample) {
    open(new Doc(draftOf(PLAIN_QUESTION), PLAIN_QUESTION.title));
    toast.value = { text: PLAIN_QUESTION.lesson, lasting: true };
  }
  runHere(SMALL_MODEL.name);
}

export function Ways() {
  const [verdict, setVerdict] = useState<Awaited<ReturnType<typeof judgeBrowser>>>();
  useEffect(() => void judgeBrowser().then(setVerdict), []);
  const extra = /Mac/.test(navigator.userAgent) ? "mlx" : "serve";
  const commands = `pip install ".[${extra}]"\nharmony serve${allowingThisPage}`;
  return (
    <ul class="ways" aria-label="Ways to run">
      <li class="box">
        <h3>A server of yours</h3>
        <p>Ollama, LM Studio, llama-server, vLLM or a hosted provider.</p>
        <div class="row wraps">
          <Button look="outline" icon={Radar} onClick={() => void lookForServers()}>
            Look on this machine
          </Button>
          <Button onClick={() => (backend.value = "worker")}>Enter an address</Button>
        </div>
      </li>
      <li class="box">
        <h3>
          A small model, here <span class="pill warning">not gpt-oss</span>
        </h3>
        <p>
          SmolLM2 downloads under {formatBytes(SMALL_MODEL.bytes)} and needs no GPU. It shows how
          Run works, but does not speak Harmony, reason or use tools well.
        </p>
        <div class="row">
          <Button look="outline" icon={Play} disabled={running.value} onClick={runSmallModel}>
            Run the small model
          </Button>
        </div>
      </li>
      <li class="box whole">
        <h3>gpt-oss-20b, on this machine</h3>
        <p>
          A download of {formatBytes(GPT_OSS.bytes)}. {NEEDS} {verdict?.text}
        </p>
        {verdict?.fits && (
          <div class="row">
            <Button
              look="outline"
              icon={Play}
              disabled={running.value}
              onClick={() => runHere(GPT_OSS.name)}
            >
              Run gpt-oss in this browser
            </Button>
          </div>
        )}
        <p>
          {verdict?.fits ? "Or run" : "Run"} it natively, from a clone of the project
          {extra === "serve" && ", with llama.cpp's llama-server on your PATH"}. The worker checks
          the memory before it downloads. Then look for it, above.
        </p>
        <div class="row commands">
          <pre class="code">{commands}</pre>
          <Button
            icon={Copy}
            label="Copy the commands"
            onClick={() => void copyText(commands, "the commands")}
          />
        </div>
      </li>
    </ul>
  );
}
