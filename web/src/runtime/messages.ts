// Written by `python -m scripts.generate_page_types`. Do not edit.

export const DEFAULT_SWITCHES = {"mode": "completion", "dialect": "reference", "schemas": "full"} as const;

export interface Methods {
  "blobs.fetch": {
    params: { url: string };
    event: string;
    result: null;
  };
  "compare.compare": {
    params: { text: string; unwrap: boolean; limit: number };
    event: never;
    result: PromptComparison;
  };
  "embed.check": {
    params: { switches: EncodingSwitches };
    event: never;
    result: null;
  };
  "embed.close_stream": {
    params: { stream: number };
    event: never;
    result: null;
  };
  "embed.decode": {
    params: { tokens: number[] };
    event: never;
    result: string;
  };
  "embed.encode": {
    params: { text: string; special: boolean };
    event: never;
    result: number[];
  };
  "embed.feed_stream": {
    params: { stream: number; chunk?: string | number | number[] | null; body?: string; is_last?: boolean };
    event: never;
    result: Record<string, unknown>[];
  };
  "embed.open_stream": {
    params: { stream: number; role?: string; tools?: string[] | null };
    event: never;
    result: null;
  };
  "embed.parse": {
    params: { output: string | number[]; role?: string; tools?: string[] | null };
    event: never;
    result: Record<string, unknown>;
  };
  "embed.render": {
    params: { text: string; mode: string; switches: EncodingSwitches };
    event: never;
    result: EmbeddedPrompt;
  };
  "embed.show": {
    params: { view: string };
    event: never;
    result: EmbeddedRow[];
  };
  "exports.notebook": {
    params: { messages: Card[]; options: Switches };
    event: never;
    result: string;
  };
  "exports.prompt_text": {
    params: { messages: Card[]; options: Switches };
    event: never;
    result: string;
  };
  "exports.write": {
    params: { format: "prompt" | "ids" | "harmony" | "chat" | "responses" | "python"; messages: Card[]; options: Switches; request: SettingsToWrite; original?: string | null };
    event: never;
    result: ExportedText;
  };
  "files.is_request": {
    params: { text: string };
    event: never;
    result: boolean;
  };
  "files.open": {
    params: { options: Switches };
    event: never;
    result: OpenedConversation | OpenedOutput;
  };
  "files.read": {
    params: { text: string; is_source?: boolean };
    event: never;
    result: OpenedDraft;
  };
  "files.write_json": {
    params: { messages: Card[] };
    event: never;
    result: string;
  };
  "logs.add_lines": {
    params: { source: LogSource; lines: LineEnds };
    event: never;
    result: null;
  };
  "logs.close": {
    params: { id: number };
    event: never;
    result: null;
  };
  "logs.conversations": {
    params: { source: LogSource; query: TableQuery; start: number; count: number; form: string };
    event: never;
    result: NumberedRow[];
  };
  "logs.edit": {
    params: { source: LogSource; rows: Record<string, string> };
    event: never;
    result: null;
  };
  "logs.exchange": {
    params: { source: LogSource; row: number };
    event: never;
    result: Exchange;
  };
  "logs.export": {
    params: { source: LogSource; query: TableQuery; only: number[] | null; without: number[]; edits: Record<string, string> };
    event: string;
    result: number;
  };
  "logs.facts": {
    params: { source: LogSource; rows: number[] };
    event: never;
    result: (RowFacts | null)[];
  };
  "logs.numbers": {
    params: { source: LogSource; query: TableQuery; start: number; count: number };
    event: never;
    result: number[];
  };
  "logs.open": {
    params: { source: LogSource };
    event: never;
    result: OpenedLog | null;
  };
  "logs.page": {
    params: { source: LogSource; query: TableQuery; start: number; count: number };
    event: never;
    result: TablePage;
  };
  "logs.prepare": {
    params: Record<string, never>;
    event: never;
    result: null;
  };
  "logs.request": {
    params: { source: LogSource; row: number; options: Switches };
    event: never;
    result: OpenedRequest;
  };
  "logs.row": {
    params: { source: LogSource; row: number; options: Switches };
    event: never;
    result: OpenedRow | UnreadableRow | null;
  };
  "logs.shown": {
    params: { source: LogSource; row: number; form: string };
    event: never;
    result: NumberedRow;
  };
  "logs.step": {
    params: { source: LogSource; query: TableQuery; row: number; by: number };
    event: never;
    result: TablePlace | null;
  };
  "logs.summary": {
    params: { source: LogSource };
    event: never;
    result: SummaryCharts;
  };
  "logs.trade": {
    params: { source: LogSource; measured: string | null };
    event: never;
    result: string | null;
  };
  "logs.work": {
    params: { source: LogSource; query: TableQuery; seconds: number; only_find: boolean };
    event: never;
    result: LogProgress;
  };
  "logs.write_row": {
    params: { original: string | null; messages: Card[] };
    event: never;
    result: WrittenRow;
  };
  "measuring.measure": {
    params: { switches: EncodingSwitches; context_length: number; batch: string };
    event: never;
    result: string;
  };
  "models.inspect": {
    params: { name: string; site: string };
    event: never;
    result: InspectedModel;
  };
  "models.load": {
    params: Record<string, never>;
    event: number;
    result: null;
  };
  "models.unload": {
    params: Record<string, never>;
    event: never;
    result: null;
  };
  "outline.outline": {
    params: { headers: (["system" | "developer" | "user" | "assistant" | "tool", string | null, string | null, string | null])[] };
    event: never;
    result: OutlineEntry[];
  };
  "own_exports.open": {
    params: { options: Switches };
    event: never;
    result: OpenedSuite | OpenedResults | OpenedConversation | null;
  };
  "prompt.check": {
    params: { messages: Card[]; options: Switches };
    event: never;
    result: null;
  };
  "prompt.lint": {
    params: Record<string, never>;
    event: never;
    result: LintProblem[];
  };
  "prompt.render": {
    params: { messages: (Card | EditedCard | number)[]; options: Switches };
    event: never;
    result: (PromptSegment | number)[];
  };
  "reading.parse": {
    params: { text: string; declarations: Card[]; as_pasted: boolean; choice: number; options: Switches };
    event: never;
    result: ParsedText;
  };
  "reading.replay": {
    params: { text: string; declarations: Card[]; as_pasted: boolean; choice: number; position: number };
    event: never;
    result: ReplayMoment;
  };
  "requests.sampling_ranges": {
    params: Record<string, never>;
    event: never;
    result: Record<string, SamplingRange>;
  };
  "runs.run": {
    params: { messages: Card[]; options: Switches; sampling: Record<string, number>; worker: ServerAddress | null; probabilities?: boolean; branch?: Branch | null };
    event: RunProgress | PromptProgress;
    result: RunEnding;
  };
  "sandbox.settle": {
    params: { ticket: number; outcome: SandboxOutcome };
    event: never;
    result: null;
  };
  "servers.describe": {
    params: { worker: ServerAddress };
    event: never;
    result: ServerKind;
  };
  "servers.examine": {
    params: { worker: ServerAddress };
    event: ProbeOutcome;
    result: null;
  };
  "servers.look": {
    params: { url: string };
    event: never;
    result: ModelListing | BlockedServer | null;
  };
  "servers.models": {
    params: { worker: ServerAddress };
    event: never;
    result: ModelListing;
  };
  "servers.speak": {
    params: { worker: ServerAddress; message: Card; voice: string; transcript: string };
    event: never;
    result: string;
  };
  "tools.add_as_text": {
    params: { namespace: CardNamespace; definition: Definition };
    event: never;
    result: CardNamespace;
  };
  "tools.built_in": {
    params: { name: string };
    event: never;
    result: CardNamespace;
  };
  "tools.preview": {
    params: { kind: "tool" | "format"; definition: Definition; schemas: "reference" | "full" };
    event: never;
    result: string;
  };
  "workbench.answer": {
    params: { messages: Card[]; at: number; tools: ToolsPlan };
    event: SandboxJob;
    result: ToolAnswer | null;
  };
  "workbench.code_in_file": {
    params: Record<string, never>;
    event: never;
    result: CodeInFile[];
  };
  "workbench.evaluate": {
    params: { plan: EvaluationPlan; worker: ServerAddress | null; done: ResultLine[] };
    event: SandboxJob | EvaluationStarted | RunFinished;
    result: null;
  };
  "workbench.export": {
    params: { plan: EvaluationPlan };
    event: never;
    result: ExportedSuite;
  };
  "workbench.side_by_side": {
    params: { results: ResultLine[] };
    event: never;
    result: MarkedCard[][];
  };
}

/** A token that the model might have written. `hex` is its bytes. */
export interface Alternative {
  text: string;
  hex: string;
  chance: number;
}

/** Switches with which ours would be the same or, if `is_partial`, in the same dialect. */
export interface BetterSwitches {
  options: SwitchChanges;
  words: string;
  is_partial: boolean;
}

/** A server that is running, but wants a key or does not allow this page. */
export interface BlockedServer {
  url: string;
  obstacle: string;
}

/** Another choice of token, whose bytes are `hex`, after `at` bytes of an earlier reply. */
export interface Branch {
  tokens: number[];
  at: number;
  hex: string;
}

export interface Card {
  role: "system" | "developer" | "user" | "assistant" | "tool";
  name: string | null;
  channel: string | null;
  recipient: string | null;
  content_type: string | null;
  content: (TextPart | SystemPart | DeveloperPart)[];
}

/** The reply's message at `index` is now this. */
export interface CardChange {
  index: number;
  message: ClassifiedCard;
}

export interface CardChannels {
  valid_channels: string[];
  channel_required: boolean;
}

export interface CardNamespace {
  key: string;
  name: string;
  description: string | null;
  tools: Definition[];
}

/** `run` is a repeat in which the variant and the first one differ. */
export interface ChangedRow {
  row: number;
  label: string;
  run: number;
}

export interface CheckPlan {
  kind: string;
  value: string;
}

/** `kind` is None for the assistant's text with no channel, until what follows it is known. */
export interface ClassifiedCard {
  role: "system" | "developer" | "user" | "assistant" | "tool";
  name: string | null;
  channel: string | null;
  recipient: string | null;
  content_type: string | null;
  content: (TextPart | SystemPart | DeveloperPart)[];
  kind: "system" | "tools" | "user" | "reasoning" | "call" | "answer" | null;
  is_final_answer: boolean;
}

export interface CodeInFile {
  place: string;
  source: string;
}

/**
 * `pieces` has each token's text, and `controls` those of the ids that are control tokens.
 *
 * `fragments` has the bytes, in hex, of each id that is not whole characters.
 */
export interface DecodedTokens {
  ids: number[];
  pieces: string[];
  controls: number[];
  fragments: Record<string, string>;
}

/** A tool or a response format. `schema` is JSON text, and empty if there is none. */
export interface Definition {
  name: string;
  description: string | null;
  schema: string;
}

export interface DeveloperPart {
  type: "developer_content";
  instructions: string | null;
  tools: CardNamespace[];
  response_formats: Definition[];
}

/** The differences that have one explanation. `places` has the first few. */
export interface DifferenceGroup {
  code: string;
  message: string;
  count: number;
  places: DifferingPlace[];
}

/** What each side has, between the text that they share. `line` is the other prompt's. */
export interface DifferingPlace {
  message_index: number | null;
  line: number;
  before: string;
  ours: string;
  theirs: string;
  after: string;
}

/** A later state of the message that had the index `was` in the last request. */
export interface EditedCard {
  role: "system" | "developer" | "user" | "assistant" | "tool";
  name: string | null;
  channel: string | null;
  recipient: string | null;
  content_type: string | null;
  was: number;
  content: (TextPart | SystemPart | DeveloperPart | Splice)[];
}

export interface EmbeddedPrompt {
  text: string;
  tokens: number[];
  mask: number[];
  warnings?: string[];
}

export interface EmbeddedRow {
  metadata: [string, string][];
  messages?: ClassifiedCard[];
  masks?: LossMask[];
  source?: string;
  failure?: string;
  warnings: string[];
}

export interface EncodingSwitches {
  dialect: "reference" | "oss" | "template";
  schemas: "reference" | "full";
}

export interface EntryFigures {
  tokens: number | null;
  turns: number;
  calls: number;
  problems: number;
  repairs: number;
  tools: string[];
  faults: string[];
}

/** If the request has a file, its rows are run in the place of `messages`. */
export interface EvaluationPlan {
  messages: Card[];
  options: Switches;
  sampling: Record<string, number>;
  tools: ToolsPlan;
  variants: VariantPlan[];
  checks: CheckPlan[];
  runs: number;
  max_steps: number;
}

export interface EvaluationStarted {
  total: number;
  notes: string[];
}

/**
 * A prompt that is not in Harmony's tokens has only its `prompt_text`.
 *
 * `times` are the seconds of each stage, and `request` and `response` are indented JSON.
 */
export interface Exchange {
  time: string;
  client: string;
  status: number | null;
  seconds: number | null;
  prompt_tokens: number | null;
  gist: string;
  id: string;
  route: string;
  failure: string | null;
  times: Record<string, number>;
  cached_tokens: number | null;
  prompt: DecodedTokens | null;
  prompt_text: string | null;
  turns: ShownTurn[];
  request: string;
  response: string | null;
  prefix_break: ShownBreak | null;
}

export interface ExportedSuite {
  text: string;
  runs_code: boolean;
  notes: string[];
}

/** `losses` has a sentence for each thing that the format leaves out or changes. */
export interface ExportedText {
  text: string;
  losses: string[];
}

/** `line` and `column` count from 1, in code points. `message_index` counts from 0. */
export interface Failure {
  message: string;
  code?: string | null;
  line?: number | null;
  column?: number | null;
  message_index?: number | null;
}

/** As `ModelPlan`. Sizes are in bytes. */
export interface InspectedModel {
  name: string;
  device: "webgpu" | "wasm";
  dtype: string;
  harmony: boolean;
  size: number;
  download_size: number | null;
  obstacle: string | null;
}

/** As `RowIndex.add_lines` takes them. */
export interface LineEnds {
  start: number;
  ends: number[];
  all_open_json: boolean;
}

export interface LintProblem {
  code: string;
  severity: "error" | "warning";
  message: string;
  message_index: number | null;
}

/** Only our worker tells more than the id. `command` is what started it. */
export interface ListedModel {
  id: string;
  engine?: string;
  voices?: string[];
  command?: string;
}

/**
 * `rows` have been found, and `is_whole` if that is all. Of those, `matches` match the query,
 * and `is_listed` if that is all.
 *
 * `listed` and `measured` are fractions of the file. `bad` counts the measured rows that cannot be
 * read. `fault` is what ended the reading before the file's end. A file that `has_requests` is the
 * worker's log.
 */
export interface LogProgress {
  rows: number;
  is_whole: boolean;
  matches: number;
  is_listed: boolean;
  listed: number;
  measured: number;
  is_done: boolean;
  bad: number;
  fault: string | null;
  has_requests: boolean;
}

/** Which of the page's logs a request is about, and how its rows are measured. */
export interface LogSource {
  dialect: "reference" | "oss" | "template";
  schemas: "reference" | "full";
  id: number;
  context_length: number;
}

/** One sequence that is trained on. `runs` is its text in stretches, each learnt or not. */
export interface LossMask {
  title: string;
  tokens: number;
  learnt: number;
  runs: [string, boolean][];
}

/** `marked` is its text in pieces, each with whether the other reply lacks it. */
export interface MarkedCard {
  role: "system" | "developer" | "user" | "assistant" | "tool";
  name: string | null;
  channel: string | null;
  recipient: string | null;
  content_type: string | null;
  content: (TextPart | SystemPart | DeveloperPart)[];
  kind: "system" | "tools" | "user" | "reasoning" | "call" | "answer" | null;
  is_final_answer: boolean;
  marked: [string, boolean][];
}

/**
 * `url` is the address in its plain form, which holds no key.
 *
 * If `is_unlisted`, the server lists no models, and the one here is as the user named it.
 */
export interface ModelListing {
  url: string;
  language: ListedModel[];
  suggested: string | null;
  speech: ListedModel | null;
  is_unlisted: boolean;
}

export interface NumberedRow {
  metadata: [string, string][];
  messages?: ClassifiedCard[];
  masks?: LossMask[];
  source?: string;
  failure?: string;
  row: number;
}

/** `read_as` names the shape that the file was found to have. */
export interface OpenedConversation {
  draft: OpenedDraft;
  read_as: string;
  metadata: [string, string][];
}

/**
 * The fields of the page's draft that opening something sets. `theirs` is for Compare.
 *
 * `original` is the JSON that was opened, to which exports apply the edits.
 */
export interface OpenedDraft {
  messages: ClassifiedCard[];
  model?: string | null;
  sampling?: Record<string, string> | null;
  strict?: string[];
  options?: Switches;
  notes?: string[];
  theirs?: string;
  original?: string | null;
}

export interface OpenedLog {
  is_small: boolean;
  has_requests: boolean;
}

export interface OpenedOutput {
  output: string;
}

/** `case` is the same conversation as a row for an evaluation. */
export interface OpenedRequest {
  draft: OpenedDraft;
  case: string;
}

export interface OpenedResults {
  results: ResultLine[];
  totals: [string, VariantTotals][];
  notes: string[];
}

export interface OpenedRow {
  draft: OpenedDraft;
  read_as: string;
  metadata: [string, string][];
  line: number;
  digest: string;
}

/** `workbench` has the draft's fields of that name. Several `rows` come as JSON Lines. */
export interface OpenedSuite {
  draft: OpenedDraft;
  workbench: Record<string, unknown>;
  rows: string | null;
}

/** For a call that has no result, `result_at` is the index at which its result belongs. */
export interface OutlineEntry {
  kind: "system" | "tools" | "user" | "reasoning" | "call" | "answer";
  result_at: number | null;
  is_final_answer: boolean;
}

/**
 * Where the text holds several outputs, `labels` names them and `choice` is this one.
 *
 * `faults` are the linter's findings in the calls and the answer. `unchecked_calls` counts the
 * calls that were judged only as JSON, since no tool is declared.
 */
export interface ParsedText {
  tokens: DecodedTokens;
  messages: ClassifiedCard[];
  repairs: PlacedRepair[];
  finish_reason: "stop" | "tool_calls" | "length" | "content_filter";
  closed: boolean;
  faults: LintProblem[];
  unchecked_calls: number;
  unwrapping: string[];
  labels: string[];
  choice: number;
  prompt: WholePrompt | null;
}

/** `closed` says whether a stop token ends the last message. */
export interface ParsedTokens {
  tokens: DecodedTokens;
  messages: ClassifiedCard[];
  repairs: PlacedRepair[];
  finish_reason: "stop" | "tool_calls" | "length" | "content_filter";
  closed: boolean;
}

/** `place` is the tokens that it concerns: the first, and one past the last. */
export interface PlacedRepair {
  code: string;
  message: string;
  message_index: number | null;
  place: [number, number];
}

/** A finding of the doctor. `ok` is None where the probe could not tell. */
export interface ProbeOutcome {
  name: string;
  ok: boolean | null;
  did: string;
  right: string;
  fix: string;
}

/** `more` is how many more groups there are than were asked for. */
export interface PromptComparison {
  unwrapping: string[];
  as_ids: boolean;
  count: number;
  groups: DifferenceGroup[];
  more: number;
  remedy: BetterSwitches | null;
}

/** The model has read `done` of the prompt's `total` tokens. */
export interface PromptProgress {
  done: number;
  total: number;
}

/**
 * One message's part of the prompt, or the open header at its end.
 *
 * For an edited card it has only the tokens that changed, and `kept` says how many stay before and
 * after them. `learned_from` is the first token on which the loss mask is 1, and `tool_tokens` is
 * how many of the tokens declare tools.
 */
export interface PromptSegment {
  ids: number[];
  pieces: string[];
  controls: number[];
  fragments: Record<string, string>;
  body_start: number;
  learned_from: number | null;
  tool_tokens: number;
  dropped: boolean;
  kept: [number, number] | null;
}

export interface RateFigures {
  passed: number;
  runs: number;
  rate: number;
  interval: [number, number];
}

/** The parser after `position` tokens. `parser` has its state, role, channel and so on. */
export interface ReplayMoment {
  position: number;
  parser: Record<string, string | null>;
  messages: ClassifiedCard[];
}

/** A request's line in the table. `gist` is what came of it, in a few words. */
export interface RequestEntry {
  time: string;
  client: string;
  status: number | null;
  seconds: number | null;
  prompt_tokens: number | null;
  gist: string;
}

/** A line of `harmony eval`'s output, as far as the page reads it. The rest goes along. */
export interface ResultLine {
  key: string;
  passed: boolean;
  row: number;
  label: string;
  variant: string;
  run: number;
  checks: Record<string, string | null>;
  finish_reason: string;
  repairs: string[];
  tokens: number;
  seconds: number;
  error: string | null;
}

/** `digest` tells whether a copy that was saved earlier is one of this very row. */
export interface RowFacts {
  line: number;
  digest: string;
}

/** `notes` tell what the run did that the prompt does not show. */
export interface RunEnding {
  model: string | null;
  first_token_seconds: number | null;
  tokens_per_second: number | null;
  outcome: "finished" | "stopped" | "failed";
  failure: string | null;
  notes: string[];
  reading: ParsedTokens;
  probabilities: ScoredPiece[] | null;
}

/** `totals` is a list, since JavaScript would put a variant that is named "2" first. */
export interface RunFinished {
  result: ResultLine;
  totals: [string, VariantTotals][];
}

/** What a batch of tokens added. */
export interface RunProgress {
  model: string | null;
  first_token_seconds: number | null;
  tokens_per_second: number | null;
  tokens: DecodedTokens;
  changes: (CardChange | TextChange)[];
}

export interface SamplingRange {
  low: number;
  high: number;
  whole: boolean;
  about: string;
}

/**
 * `job` is JSON for `Kernel.perform`. The outcome is to come back with the same `ticket`.
 *
 * A job whose `run` is not that of the one before it gets a new sandbox.
 */
export interface SandboxJob {
  ticket: number;
  sandbox: "tools" | "checks";
  run: number | null;
  job: string;
  seconds: number;
}

/** It has one of these. `crashed` and `unstarted` say why. */
export interface SandboxOutcome {
  result?: string;
  late?: boolean;
  crashed?: string;
  unstarted?: string;
}

/** A piece of a reply. Text that was written for the model has no score. */
export interface ScoredPiece {
  text: string;
  score?: TokenScore;
}

/** `key` is empty if there is none. With no `model`, the server's likeliest is used. */
export interface ServerAddress {
  url: string;
  key: string;
  model: string | null;
}

/** The server's name if it is a known one, what it is sent, and if its model speaks Harmony. */
export interface ServerKind {
  name: string | null;
  takes: "tokens" | "text" | "messages";
  harmony: boolean;
}

/** `strict` names the tools and the format that are strict. */
export interface SettingsToWrite {
  model: string | null;
  sampling: Record<string, number>;
  strict: string[];
}

/** As `PrefixBreak`. In `place`, ours is this prompt, and theirs that of row `previous`. */
export interface ShownBreak {
  previous: number;
  shared: number;
  read_again: number;
  is_old_reasoning: boolean;
  place: DifferingPlace;
}

export interface ShownTry {
  tokens: DecodedTokens;
  repairs: PlacedRepair[];
}

/** One of a request's choices. Its `messages` are as the client got them. */
export interface ShownTurn {
  tries: ShownTry[];
  messages: ClassifiedCard[];
  warnings: string[];
}

/** A change to a text: the start and end of what goes, in UTF-16 units, and what comes. */
export interface Splice {
  splice: [number, number, string];
}

/** `where` is the filter that gives the bar's rows. */
export interface SummaryBar {
  name: string;
  value: number;
  where: string;
  is_bad?: boolean;
  calls?: number;
}

export interface SummaryCharts {
  rows: number;
  rows_with_faults: number;
  turns: number;
  length: Record<string, number>;
  context_length: number;
  lengths: SummaryBar[];
  channels: SummaryBar[];
  tools: SummaryBar[];
  faults: SummaryBar[];
}

export interface SwitchChanges {
  mode?: "completion" | "prefill" | "training";
  dialect?: "reference" | "oss" | "template";
  schemas?: "reference" | "full";
}

/** The settings above the prompt. */
export interface Switches {
  dialect: "reference" | "oss" | "template";
  schemas: "reference" | "full";
  calls?: "recipient-first" | "channel-first";
  old_reasoning?: "dropped" | "kept";
  mode: "completion" | "prefill" | "training";
  context_length: number;
}

export interface SystemPart {
  type: "system_content";
  model_identity: string | null;
  reasoning_effort: "Low" | "Medium" | "High" | null;
  conversation_start_date: string | null;
  knowledge_cutoff: string | null;
  channel_config: CardChannels | null;
  tools: CardNamespace[];
}

/**
 * A row's line in the table. It has no `figures` until it has been measured.
 *
 * In the worker's log, it has a `request`. `run` has the first row of its run and its step,
 * once those are known.
 */
export interface TableEntry {
  row: number;
  opening: string;
  figures: EntryFigures | null;
  request: RequestEntry | null;
  run: [number, number] | null;
}

/** If `is_cut`, the time ran out before the last entry that was asked for. */
export interface TablePage {
  entries: TableEntry[];
  is_cut: boolean;
}

/** A row's number in the file, and its position in the table. */
export interface TablePlace {
  row: number;
  position: number;
}

/** `search` is text to find, `where` a filter, and `sort` a column, "line" or "run". */
export interface TableQuery {
  search: string;
  where: string;
  sort: string;
  descending: boolean;
}

/** The reply's message at `index` has gained this text. */
export interface TextChange {
  index: number;
  text: string;
}

export interface TextPart {
  type: "text";
  text: string;
}

/** `at` is how many bytes of the reply come before the token. */
export interface TokenScore {
  at: number;
  chance: number;
  top: Alternative[];
}

/** `repeated` is how many earlier `python` calls were run again, for their variables. */
export interface ToolAnswer {
  text: string;
  images: string[];
  repeated: number;
}

/** The fields of `Tools`. */
export interface ToolsPlan {
  results: Record<string, string>;
  code: Record<string, string>;
  python: boolean;
  seconds: number;
}

/** `source` is its text, for the user to correct. */
export interface UnreadableRow {
  line: number;
  digest: string;
  failure: string;
  source: string;
}

/** The fields of `Variant`, but for its sampling. */
export interface VariantPlan {
  name: string;
  reasoning_effort: string | null;
  instructions: string | null;
  model: string | null;
  server: string | null;
}

export interface VariantTotals {
  passed: number;
  runs: number;
  rate: number;
  interval: [number, number];
  against_first: "better" | "worse" | "unclear" | null;
  gained: ChangedRow[];
  lost: ChangedRow[];
  checks: Record<string, RateFigures>;
  errors: number;
  mean_tokens: number;
  mean_seconds: number;
  repairs: Record<string, number>;
}

/** A prompt's conversation, and how that fails to render to the same tokens. */
export interface WholePrompt {
  draft: OpenedDraft;
  differences: string[];
}

/** A line of JSON. `notes` tell where that is more or less than the row with the edits. */
export interface WrittenRow {
  text: string;
  notes: string[];
}
