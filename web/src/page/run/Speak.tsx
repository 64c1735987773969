// Speaks a final answer through the native worker's speech model.

import { signal } from "@preact/signals";
import { Download, LoaderCircle, Trash2, Upload, Volume2 } from "lucide-preact";
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import * as v from "valibot";
import { describe } from "../../runtime/protocol";
import { toMessage, type Message } from "../state/draft";
import { textOf } from "../state/messages";
import { preference } from "../state/preferences";
import { callWithin } from "../state/python";
import { toast } from "../state/view";
import { Alert, Button, Input, Select } from "../ui/controls";
import { download, pickFiles } from "../ui/transfer";
import { forgetAudio, hasAudio, keepAudio, loadAudio } from "./spoken";
import { address, speechModel } from "./worker";

/** No voice of the worker's can have this name. */
const UPLOADED = "";
/** A long answer takes minutes on a processor. */
const PATIENCE_SECONDS = 900;

const voice = signal("default");
const clip = signal<File | null>(null);
const transcript = preference("transcript", v.string(), "", "sessionStorage");

/** For a message that Python has found to be a final answer. */
export function Speak({ message }: { message: Message }) {
  const shows = speechModel.value ?? hasAudio(textOf(message));
  return shows ? <Speaker message={message} /> : null;
}

const toBlob = (wav: string) =>
  new Blob([Uint8Array.from(atob(wav), (character) => character.charCodeAt(0))], {
    type: "audio/wav",
  });

function Speaker({ message }: { message: Message }) {
  const [state, setState] = useState<{ busy?: boolean; failure?: string }>({});
  const [audio, setAudio] = useState<{ wav: string; isNew: boolean }>();
  const request = useRef<AbortController>();
  const text = textOf(message);
  const isKept = hasAudio(text);
  const url = useMemo(() => audio && URL.createObjectURL(toBlob(audio.wav)), [audio]);

  function cancel(): void {
    request.current?.abort();
    setState({});
  }
  useEffect(() => cancel, [text]);
  useEffect(() => () => URL.revokeObjectURL(url ?? ""), [url]);
  useEffect(() => {
    if (!isKept) return;
    let isCurrent = true;
    void loadAudio(text).then((wav) => {
      if (isCurrent && wav) setAudio((playing) => playing ?? { wav, isNew: false });
    });
    return () => {
      isCurrent = false;
      setAudio(undefined);
    };
  }, [text, isKept]);

  async function speak(): Promise<void> {
    const { signal } = (request.current = new AbortController());
    const file = voice.value === UPLOADED ? clip.value : null;
    const files = file ? new Map([[file.name, file]]) : undefined;
    const params = {
      worker: { ...address.value, model: null },
      message: toMessage(message),
      voice: voice.value,
      transcript: transcript.value,
    };
    setState({ busy: true });
    try {
      const patience = { files, signal, seconds: PATIENCE_SECONDS, subject: "The worker" };
      const wav = await callWithin("servers.speak", params, patience);
      keepAudio(text, wav);
      setAudio({ wav, isNew: true });
      setState({});
    } catch (error) {
      if (!signal.aborted) setState({ failure: describe(error) });
    }
  }

  function discard(wav: string): void {
    forgetAudio(text);
    const action = { label: "Undo", run: () => keepAudio(text, wav) };
    toast.value = { text: "Deleted the audio.", action };
  }

  return (
    <div class="speak">
      {speechModel.value && (
        <div class="row wraps">
          <Button
            look="outline"
            icon={state.busy ? LoaderCircle : Volume2}
            aria-busy={state.busy}
            disabled={!text.trim()}
            onClick={() => (state.busy ? cancel() : void speak())}
          >
            {state.busy ? "Cancel" : "Speak"}
          </Button>
          <VoicePicker />
        </div>
      )}
      {audio && (
        <div class="row">
          <audio aria-label="Spoken answer" src={url} controls autoplay={audio.isNew} />
          <Button
            icon={Download}
            label="Save the audio"
            onClick={() => download(toBlob(audio.wav), "answer.wav")}
          />
          <Button icon={Trash2} label="Delete the audio" onClick={() => discard(audio.wav)} />
        </div>
      )}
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
        onChange={(name) => (voice.value = name)}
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
