// Every page. One with `nav` is also in the sidebar.

import { LayoutDashboard, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import { Page } from "./ui/Page";

export interface PageRoute {
  path: string;
  element: ReactNode;
  nav?: {
    label: string;
    icon: LucideIcon;
    /** Pressed after "g", it opens the page. */
    key: string;
    /** Another path that belongs under this entry. */
    also?: string;
  };
}

export const routes: PageRoute[] = [
  {
    path: "/",
    element: <Page title="Overview">{null}</Page>,
    nav: { label: "Overview", icon: LayoutDashboard, key: "o" },
  },
];
