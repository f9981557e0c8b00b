import type { Run } from "../workflow/history";

export interface Started {
  scheduleTime: string;
  actualTime: string;
  startWorkflowResult: Run;
  startWorkflowStatus?: string;
}

export interface Times {
  recentActions?: Started[];
  futureActionTimes?: string[];
}

export const scheduleStatus = (times: Times, isPaused?: boolean) =>
  isPaused ? "Paused" : times.futureActionTimes ? "Active" : "Idle";
