import { Bug } from "lucide-react";
import { Component, type ReactNode } from "react";
import { Empty } from "../ui/States";

/** Keeps a bug in one page from blanking the whole console. */
export class Crash extends Component<{ children: ReactNode }, { error?: Error }> {
  state: { error?: Error } = {};

  static getDerivedStateFromError = (error: Error) => ({ error });

  render() {
    if (!this.state.error) return this.props.children;
    return (
      <Empty icon={Bug} tone="red" title="The console could not show this page">
        <p>{String(this.state.error)}</p>
        <button className="button" onClick={() => location.reload()}>
          Reload
        </button>
      </Empty>
    );
  }
}
