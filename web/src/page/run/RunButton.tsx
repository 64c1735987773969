// The one Run button, with its other ways to run in a menu.

import { ChevronDown, FastForward, FlaskConical, Play, RotateCcw, Square } from "lucide-preact";
import { showPane } from "../state/view";
import { Button } from "../ui/controls";
import { Menu, type MenuItem } from "../ui/overlays";
import { canRunToEnd } from "../workbench/Answers";
import { runToEnd } from "../workbench/steps";
import { canRunAgain, run, runAgain, running, stop } from "./runner";
import { runView } from "./settings";

function showEvaluation(): void {
  runView.value = "evaluate";
  showPane("run");
}

export function RunButton() {
  const isBusy = running.value;
  const options: MenuItem[] = [
    {
      label: "Run again",
      hint: "Another reply, in place of the last",
      icon: RotateCcw,
      run: () => void runAgain(),
      disabled: isBusy || !canRunAgain.value,
    },
    {
      label: "Run to the end",
      hint: "With tools that answer themselves",
      icon: FastForward,
      run: () => void runToEnd(),
      disabled: isBusy || !canRunToEnd.value,
    },
    {
      label: "Evaluate…",
      hint: "Many runs, with checks on the replies",
      icon: FlaskConical,
      run: showEvaluation,
    },
  ];
  return (
    <div class="run-button">
      <Button
        look="primary"
        icon={isBusy ? Square : Play}
        title={isBusy ? "Stop the model (Escape)" : "Run the prompt (Ctrl+Enter)"}
        aria-keyshortcuts={isBusy ? "Escape" : undefined}
        onClick={() => (isBusy ? stop() : void run())}
      >
        {isBusy ? "Stop" : "Run"}
      </Button>
      <Menu label="Options of Run" look="primary" icon={ChevronDown} groups={[options]} />
    </div>
  );
}
