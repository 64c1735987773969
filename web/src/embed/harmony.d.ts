// The types of harmony.js, which gives any page the harmony library in a Web Worker.

export type Role = "system" | "developer" | "user" | "assistant" | "tool";

/** A message as Harmony JSON. */
export interface Message {
  role: Role;
  name?: string | null;
  channel?: string;
  recipient?: string;
  content_type?: string;
  content: { type: string; text?: string; [field: string]: unknown }[];
}

/** One repair. Offsets count code points of `ParseResult.text`. */
export interface Diagnostic {
  code: string;
  message: string;
  start: number;
  end: number;
  message_index: number | null;
}

export interface RenderedPrompt {
  text: string;
  tokens: number[];
  /** 1 on each token that the model itself would write. */
  mask: number[];
  /** What the input held that does not reach the prompt, if anything. */
  warnings?: string[];
}

export interface ParseResult {
  text: string;
  messages: Message[];
  diagnostics: Diagnostic[];
  finish_reason: "stop" | "tool_calls" | "length";
}

export type StreamEvent =
  | {
      type: "message_start";
      index: number;
      role: Role;
      name: string | null;
      channel: string | null;
      recipient: string | null;
      content_type: string | null;
    }
  | { type: "text_delta"; index: number; text: string }
  | {
      type: "message_end";
      index: number;
      message: Message;
      stop: string | null;
      diagnostics: Diagnostic[];
    };

export interface ParseOptions {
  /** Who writes the first message. The default is "assistant". */
  role?: Role;
  /** The declared tools' names, against which bare names are resolved. */
  tools?: string[];
}

/** Text cut anywhere, a token id, several ids, or bytes of a reply's body. */
export type Chunk = string | number | readonly number[] | Uint8Array;

/** Chunks, the body of a `fetch`, or its whole `Response`. */
export type Source =
  | AsyncIterable<Chunk>
  | Iterable<Chunk>
  | { getReader(): unknown }
  | { body: { getReader(): unknown } | null };

/** Every method rejects with an `Error` named "HarmonyError" when the input is wrong. */
export interface HarmonyEncoding {
  /**
   * Takes Harmony JSON, an OpenAI request, a list of messages or ShareGPT, as a value or as text.
   * Text keeps what JavaScript's values lose, such as `1.0` in a schema.
   */
  render(
    conversation: object | string,
    options?: { mode?: "completion" | "training" | "prefill" | "conversation" },
  ): Promise<RenderedPrompt>;
  /** Reads model output or a whole prompt, repairing what is malformed. */
  parse(output: string | readonly number[], options?: ParseOptions): Promise<ParseResult>;
  /** A body may hold plain output, or raw text or ids as server-sent events or JSON Lines. */
  stream(chunks: Source, options?: ParseOptions): AsyncGenerator<StreamEvent, void>;
  /** Text that spells a control token stays text, unless `allowSpecial` is set. */
  encode(text: string, options?: { allowSpecial?: boolean }): Promise<number[]>;
  decode(tokens: readonly number[]): Promise<string>;
  /** Ends the worker and frees its memory. */
  close(): void;
}

export interface LoadOptions {
  dialect?: "reference" | "oss" | "template";
  /** The default is "full", which keeps the types that "reference" drops from tools. */
  schemas?: "reference" | "full";
  onProgress?: (fraction: number, step: string) => void;
}

/** Starts a worker of its own. Load once and keep the result. */
export function loadHarmonyEncoding(options?: LoadOptions): Promise<HarmonyEncoding>;
