// Speaks a final answer through the native worker's speech model.

import { signal } from "@preact/signals";
import { LoaderCircle, Upload, Volume2 } from "lucide-preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { describe } from "../../runtime/protocol";
import { toMessage, type Message } from "../state/draft";
import { textOf, type Kind } from "../state/messages";
import { callWithin } from "../state/python";
import { Alert, Button, Input, Select } from "../ui/controls";
import { pickFiles } from "../ui/transfer";
import { address, speechModel } from "./worker";

/** No voice of the worker's can have this name. */
const UPLOADED = "";
/** A long answer takes minutes on a processor. */
const PATIENCE_SECONDS = 900;

const voice = signal("default");
const clip = signal<File | null>(null);
const transcript = signal("");

export function Speak({ message, kind }: { message: Message; kind?: Kind | null }) {
  const isFinalAnswer = kind === "answer" && message.channel === "final";
  return isFinalAnswer && speechModel.value ? <Speaker message={message} /> : null;
}

function Speaker({ message }: { message: Message }) {
  const [state, setState] = useState<{ busy?: boolean; audio?: string; failure?: string }>({});
  const request = useRef<AbortController>();
  const text = textOf(message);

  function reset(): void {
    request.current?.abort();
    setState({});
  }
  useEffect(() => reset, [text]);
  useEffect(() => () => URL.revokeObjectURL(state.audio ?? ""), [state.audio]);

  async function speak(): Promise<void> {
    const { signal } = (request.current = new AbortController());
    const file = voice.value === UPLOADED ? clip.value : null;
    const files = file ? new Map([[file.name, file]]) : undefined;
    const params = {
      worker: address.value,
      message: toMessage(message),
      voice: voice.value,
      transcript: transcript.value,
    };
    setState({ busy: true });
    try {
      const patience = { files, signal, seconds: PATIENCE_SECONDS, subject: "The worker" };
      const wav = atob(await callWithin<string>("worker.speak", params, patience));
      const bytes = Uint8Array.from(wav, (character) => character.charCodeAt(0));
      const blob = new Blob([bytes], { type: "audio/wav" });
      if (!signal.aborted) setState({ audio: URL.createObjectURL(blob) });
    } catch (error) {
      if (!signal.aborted) setState({ failure: describe(error) });
    }
  }

  return (
    <div class="speak">
      <div class="row wraps">
        <Button
          look="outline"
          icon={state.busy ? LoaderCircle : Volume2}
          aria-busy={state.busy}
          disabled={!text.trim()}
          onClick={() => (state.busy ? reset() : void speak())}
        >
          {state.busy ? "Cancel" : "Speak"}
        </Button>
        <VoicePicker />
      </div>
      {state.audio && <audio aria-label="Spoken answer" src={state.audio} controls autoplay />}
      {state.failure && <Alert>{state.failure}</Alert>}
    </div>
  );
}

function VoicePicker() {
  const names = ["default", ...(speechModel.value?.voices ?? [])];
  const choices = Object.fromEntries(names.map((name) => [name, name]));
  if (clip.value) choices[UPLOADED] = clip.value.name;

  function upload([file]: File[]): void {
    if (!file) return;
    clip.value = file;
    voice.value = UPLOADED;
  }

  return (
    <>
      <Select
        label="Voice"
        value={voice.value}
        choices={choices}
        onChange={(v) => (voice.value = v)}
      />
      <Button
        icon={Upload}
        label="Upload a voice clip"
        onClick={() => pickFiles({ accept: ".wav,.flac,.ogg,.opus,.mp3" }, upload)}
      />
      {voice.value === UPLOADED && (
        <Input
          aria-label="Transcript of the clip"
          placeholder="What is said in the clip"
          value={transcript.value}
          onChange={(text) => (transcript.value = text ?? "")}
        />
      )}
    </>
  );
}
