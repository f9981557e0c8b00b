import { ChevronRight, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "react-router";
import { namespace } from "../api/client";
import { ignoreSecondClick } from "../ui/Actions";
import { Notice } from "../ui/States";

interface BarProps {
  title: string;
  /** The page above this one: a label and an address. */
  up: [string, string];
  status: ReactNode;
  children: ReactNode;
}

export const Bar = ({ title, up: [label, to], status, children }: BarProps) => (
  <header
    className="flow-bar row"
    onClickCapture={(event) =>
      (event.target as Element).closest(".button") && ignoreSecondClick(event)
    }
  >
    <title>{`${title} · Perdure`}</title>
    <nav className="crumbs" aria-label="Breadcrumbs">
      <Link to="/">{namespace}</Link>
      <ChevronRight />
      <Link to={to}>{label}</Link>
      <ChevronRight />
    </nav>
    <h1 className="clip">{title}</h1>
    <div className="row grow">{status}</div>
    {children}
  </header>
);

interface ToolProps {
  label: string;
  icon: LucideIcon;
  disabled?: boolean;
  onClick: () => void;
}

export const Tool = ({ label, icon: Icon, ...rest }: ToolProps) => (
  <button className="icon-button" aria-label={label} title={label} {...rest}>
    <Icon />
  </button>
);

export const NoFlowWorker = () => (
  <Notice title="No worker runs flows">
    Runs wait until one does. Start it with <code>perdure worker MODULE --flows</code>.
  </Notice>
);
