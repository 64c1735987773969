import { useSignal } from "@preact/signals";
import { FileCode2, GitCompareArrows, MessagesSquare, Play, ScanText } from "lucide-preact";
import * as v from "valibot";
import { ConversationPane } from "../compose/ConversationPane";
import { ComparePane } from "../debug/ComparePane";
import { ParsePane } from "../debug/ParsePane";
import { onDemand } from "./demand";
import { log } from "../logs/log";
import { traffic } from "../logs/traffic";
import { PromptPane } from "../prompt/PromptPane";
import { DownloadQuestion } from "../run/Browser";
import { RunPane } from "../run/RunPane";
import { preference } from "../state/preferences";
import { current } from "../state/store";
import { inspectedRow, pane, PANES, showPane, showPanes, showsConversation } from "../state/view";
import { memo } from "../ui/controls";
import { Help } from "../ui/manual";
import { Confirmation } from "../ui/overlays";
import { Tooltip } from "../ui/Tooltip";
import { Dialogs } from "./dialogs";
import { Header } from "./Header";
import { dragging } from "./input";
import { Banners, PythonProgress, Toast } from "./notices";
import { Welcome } from "./Welcome";

const VIEWS = {
  prompt: { label: "Prompt", icon: FileCode2, View: PromptPane, help: "playground#see-a-prompt" },
  parse: { label: "Parse", icon: ScanText, View: ParsePane, help: "playground#parse" },
  compare: {
    label: "Compare",
    icon: GitCompareArrows,
    View: ComparePane,
    help: "playground#compare",
  },
  run: { label: "Run", icon: Play, View: RunPane, help: "running" },
};

/** The conversation's share of the width, in percent. */
const split = preference("split", v.number(), 46);
const SPLIT_LIMITS = [25, 75] as const;

const Conversation = memo(ConversationPane);
const LogPanel = onDemand(async () => (await import("../logs/LogPanel")).LogPanel);
const ExchangeView = onDemand(async () => (await import("../logs/Exchange")).ExchangeView);

export function App() {
  return (
    <>
      <Header />
      <Workspace />
      <BottomBar />
      <Dialogs />
      <DownloadQuestion />
      <Confirmation />
      <Toast />
      <Tooltip />
      <DropHint />
    </>
  );
}

function Workspace() {
  const { View, label, help } = VIEWS[pane.value];
  const isInspecting = inspectedRow.value !== null;
  return (
    <main>
      {!log.value && traffic.value.step === "closed" && <Welcome />}
      <Banners />
      {log.value && <LogPanel key={log.value.id} log={log.value} />}
      {log.value && isInspecting && <ExchangeView key={-log.value.id} log={log.value} />}
      <div
        class="panes"
        hidden={isInspecting}
        data-shows={showsConversation.value ? "conversation" : "output"}
        style={{ "--split": `${split.value}%` }}
      >
        <Conversation />
        <Splitter />
        <div class="pane output">
          <div class="tab-row">
            <Tabs />
            <h2 class="view-name">{label}</h2>
            <Help on={label} place={help} />
          </div>
          <div class="panel" id="panel" role="tabpanel" aria-labelledby={`tab-${pane.value}`}>
            <PythonProgress />
            <View key={pane.value === "run" ? null : current.value.id} />
          </div>
        </div>
      </div>
    </main>
  );
}

function Tabs() {
  function step(event: KeyboardEvent): void {
    const by = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
    const next = by && PANES.at((PANES.indexOf(pane.value) + by) % PANES.length);
    if (!next) return;
    showPane(next);
    document.getElementById(`tab-${next}`)?.focus();
  }
  return (
    <div class="tabs" role="tablist" aria-label="Views" onKeyDown={step}>
      {PANES.map((name) => {
        const { label, icon: Icon } = VIEWS[name];
        const selected = name === pane.value;
        return (
          <button
            key={name}
            type="button"
            role="tab"
            id={`tab-${name}`}
            aria-controls="panel"
            aria-selected={selected}
            tabIndex={selected ? 0 : -1}
            onClick={() => showPane(name)}
          >
            <Icon size={15} aria-hidden />
            {label}
          </button>
        );
      })}
    </div>
  );
}

/** Takes the tabs' place on a narrow screen. */
function BottomBar() {
  const onConversation = showsConversation.value;
  return (
    <nav class="bottom-bar" aria-label="Views">
      <button
        type="button"
        aria-current={onConversation}
        onClick={() => {
          showPanes();
          showsConversation.value = true;
        }}
      >
        <MessagesSquare size={18} aria-hidden />
        Compose
      </button>
      {PANES.map((name) => {
        const { label, icon: Icon } = VIEWS[name];
        const current = !onConversation && name === pane.value;
        return (
          <button key={name} type="button" aria-current={current} onClick={() => showPane(name)}>
            <Icon size={18} aria-hidden />
            {label}
          </button>
        );
      })}
    </nav>
  );
}

function Splitter() {
  const held = useSignal(false);
  const [min, max] = SPLIT_LIMITS;
  const moveTo = (percent: number) => (split.value = Math.min(max, Math.max(min, percent)));
  return (
    <div
      class="splitter"
      role="separator"
      aria-label="Width of the conversation"
      aria-orientation="vertical"
      aria-valuemin={min}
      aria-valuemax={max}
      aria-valuenow={Math.round(split.value)}
      tabIndex={0}
      onPointerDown={(event) => {
        event.preventDefault();
        event.currentTarget.setPointerCapture(event.pointerId);
        held.value = true;
      }}
      onLostPointerCapture={() => (held.value = false)}
      onPointerMove={(event) => held.value && moveTo((100 * event.clientX) / innerWidth)}
      onKeyDown={(event) =>
        moveTo(split.value + ({ ArrowLeft: -5, ArrowRight: 5 }[event.key] ?? 0))
      }
    />
  );
}

function DropHint() {
  return dragging.value ? <div class="drop-hint">Drop to open</div> : null;
}
