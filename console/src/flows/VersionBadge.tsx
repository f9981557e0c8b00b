import { Badge } from "../ui/Badge";

export const VersionBadge = ({ version, isChanged }: { version: number; isChanged: boolean }) => (
  <Badge tone={!version ? "gray" : isChanged ? "amber" : "green"}>
    {!version ? "Draft" : isChanged ? `Changed since version ${version}` : `Version ${version}`}
  </Badge>
);
