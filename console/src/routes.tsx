// Every page. One with `nav` is also in the sidebar.

import {
  Cable,
  CalendarClock,
  Cpu,
  Gauge,
  Layers,
  LayoutDashboard,
  type LucideIcon,
  Package,
  Shapes,
  Workflow,
  Zap,
} from "lucide-react";
import { lazy, type ReactNode } from "react";
import { ActivityPage } from "./pages/activity/ActivityPage";
import { BatchesPage } from "./pages/batches/BatchesPage";
import { BuildsPage } from "./pages/builds/BuildsPage";
import { WorkersPage } from "./pages/builds/WorkersPage";
import { EndpointsPage } from "./pages/endpoints/EndpointsPage";
import { LimitsPage } from "./pages/limits/LimitsPage";
import { ListPage } from "./pages/list/ListPage";
import { OverviewPage } from "./pages/overview/OverviewPage";
import { SchedulePage } from "./pages/schedules/SchedulePage";
import { SchedulesPage } from "./pages/schedules/SchedulesPage";
import { WorkflowPage } from "./pages/workflow/WorkflowPage";

const FlowList = lazy(() => import("./flows/FlowList"));
const Designer = lazy(() => import("./flows/Designer"));
const FlowRun = lazy(() => import("./flows/RunPage"));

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
    element: <OverviewPage />,
    nav: { label: "Overview", icon: LayoutDashboard, key: "o" },
  },
  {
    path: "/activities",
    element: <ListPage kind="activity" />,
    nav: { label: "Activities", icon: Zap, key: "a", also: "/activity" },
  },
  { path: "/activity", element: <ActivityPage /> },
  {
    path: "/workflows",
    element: <ListPage kind="workflow" />,
    nav: { label: "Workflows", icon: Workflow, key: "w", also: "/workflow" },
  },
  { path: "/workflow", element: <WorkflowPage /> },
  { path: "/flows", element: <FlowList />, nav: { label: "Flows", icon: Shapes, key: "f" } },
  { path: "/flows/edit", element: <Designer /> },
  { path: "/flows/run", element: <FlowRun /> },
  {
    path: "/schedules",
    element: <SchedulesPage />,
    nav: { label: "Schedules", icon: CalendarClock, key: "s", also: "/schedule" },
  },
  { path: "/schedule", element: <SchedulePage /> },
  { path: "/workers", element: <WorkersPage />, nav: { label: "Workers", icon: Cpu, key: "k" } },
  { path: "/builds", element: <BuildsPage />, nav: { label: "Builds", icon: Package, key: "d" } },
  { path: "/limits", element: <LimitsPage />, nav: { label: "Limits", icon: Gauge, key: "l" } },
  {
    path: "/endpoints",
    element: <EndpointsPage />,
    nav: { label: "Endpoints", icon: Cable, key: "e" },
  },
  {
    path: "/batches",
    element: <BatchesPage />,
    nav: { label: "Bulk actions", icon: Layers, key: "b" },
  },
];
