import * as icons from "lucide-preact";
import logo from "../logo.svg";
import { closeLog, log } from "../logs/log";
import { closeTraffic, hasTraffic, openTraffic, traffic } from "../logs/traffic";
import { RunButton } from "../run/RunButton";
import { python, site } from "../state/python";
import { complain, dialog, theme } from "../state/view";
import { Button } from "../ui/controls";
import { manualUrl } from "../ui/manual";
import { Menu, type MenuItem } from "../ui/overlays";
import { startEmpty } from "./Conversations";
import { openInNotebook, openNotebooks } from "./notebook";

const ACTIONS = [
  { name: "examples", label: "Examples", icon: icons.BookOpen },
  { name: "open", label: "Open", icon: icons.FolderOpen },
  { name: "export", label: "Export", icon: icons.Download },
  { name: "share", label: "Share", icon: icons.Link },
] as const;

const notebookItems: MenuItem[] = [
  {
    label: "Open in notebook",
    icon: icons.NotebookPen,
    run: () => void openInNotebook().catch(complain),
  },
  { label: "Example notebooks", icon: icons.LibraryBig, run: openNotebooks },
];

const MORE: MenuItem[][] = [
  [
    { label: "New conversation", icon: icons.FilePlus2, run: startEmpty },
    { label: "Read as Markdown", icon: icons.BookOpenText, run: () => (dialog.value = "read") },
    ...(BUILD.notebooks ? notebookItems : []),
  ],
  [
    { label: "Light theme", icon: icons.Sun, run: () => (theme.value = "light") },
    { label: "Dark theme", icon: icons.Moon, run: () => (theme.value = "dark") },
    {
      label: "Follow the system's theme",
      icon: icons.Monitor,
      run: () => (theme.value = "system"),
    },
  ],
  [
    { label: "Manual", icon: icons.CircleHelp, run: () => window.open(manualUrl("index")) },
    { label: "Restart Python", icon: icons.RefreshCw, run: () => python.restart() },
    {
      label: "Licences",
      icon: icons.Scale,
      run: () => window.open(new URL("THIRD-PARTY.txt", site)),
    },
  ],
];

function leaveTraffic(): void {
  if (log.value?.isLive) closeLog();
  closeTraffic();
}

export function Header() {
  const showsTraffic = traffic.value.step !== "closed";
  return (
    <header class="masthead">
      <img src={new URL(logo, import.meta.url).href} alt="" width={26} height={26} />
      <h1>
        harmony <span>playground</span>
      </h1>
      <span class="version">v{BUILD.version}</span>
      <span class="spacer" />
      {hasTraffic.value && (
        <Button
          icon={icons.Activity}
          label="Traffic"
          aria-pressed={showsTraffic}
          onClick={() => (showsTraffic ? leaveTraffic() : openTraffic())}
        >
          Traffic
        </Button>
      )}
      {ACTIONS.map(({ name, label, icon }) => (
        <Button key={name} icon={icon} label={label} onClick={() => (dialog.value = name)}>
          {label}
        </Button>
      ))}
      <Menu label="More" icon={icons.Ellipsis} groups={MORE} />
      <RunButton />
    </header>
  );
}
