import { StepForward } from "lucide-react";
import type { NavigateFunction } from "react-router";
import { ApiError, perdure } from "../../api/client";
import { capital } from "../../lib/format";
import { workflowPath } from "../../lib/paths";
import { type Action, Actions } from "../../ui/Actions";
import { Notice } from "../../ui/States";
import type { Run } from "./history";

export const RESUMABLE = ["Failed", "Timed out", "Terminated", "Canceled"];

export const raiseLimitAction = ({ workflowId: id, runId }: Run): Action => ({
  label: "Resume",
  title: "Resume workflow",
  icon: StepForward,
  look: "primary",
  explain: "This run's limits are raised, and it goes on from where it is.",
  run: (_, requestId) => perdure("ResumeWorkflow", { id, runId, requestId }).then(() => "Resumed"),
});

export function resumeAction({ workflowId: id, runId }: Run, navigate: NavigateFunction): Action {
  async function resume(force: boolean, requestId: string) {
    const request = { id, runId, force, requestId };
    const next = await perdure<{ runId: string }>("ResumeWorkflow", request);
    await navigate(workflowPath(id, next.runId));
    return "Resumed. This is the new run";
  }
  const anyway: Action = {
    label: "Resume anyway",
    icon: StepForward,
    run: (_, requestId) => resume(true, requestId),
  };
  return {
    label: "Resume",
    title: "Resume workflow",
    icon: StepForward,
    look: "primary",
    explain: "A new run goes on from the step that failed. Finished steps keep their results.",
    run: (_, requestId) =>
      resume(false, requestId).catch((error) => {
        if (!(error instanceof ApiError && error.message.endsWith("with force."))) throw error;
        return (
          <div className="stack tight">
            <Notice title="It went on after the failure">{capital(error.message)}</Notice>
            <div>
              <Actions of={[anyway]} />
            </div>
          </div>
        );
      }),
  };
}
