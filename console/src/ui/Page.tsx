import { ChevronRight } from "lucide-react";
import { Fragment, type ReactNode } from "react";
import { Link } from "react-router";

interface PageProps {
  title: string;
  badge?: ReactNode;
  subtitle?: ReactNode;
  /** The pages above this one: a label and an address each. */
  crumbs?: [string, string][];
  actions?: ReactNode;
  children: ReactNode;
}

export function Page({ title, badge, subtitle, crumbs, actions, children }: PageProps) {
  return (
    <div className="page">
      <title>{`${title} · Perdure`}</title>
      <header className="page-head">
        <div className="grow">
          {crumbs && (
            <nav className="crumbs" aria-label="Breadcrumbs">
              {crumbs.map(([label, to]) => (
                <Fragment key={to}>
                  <Link to={to} className="clip">
                    {label}
                  </Link>
                  <ChevronRight />
                </Fragment>
              ))}
            </nav>
          )}
          <div className="row">
            <h1 className="clip">{title}</h1>
            {badge}
          </div>
          {subtitle && <div className="subtitle row">{subtitle}</div>}
        </div>
        <div className="row wrap">{actions}</div>
      </header>
      {children}
    </div>
  );
}

interface CardProps {
  title?: string;
  aside?: ReactNode;
  /** For tables and lists, which reach the card's edges. */
  flush?: boolean;
  children: ReactNode;
}

export function Card({ title, aside, flush, children }: CardProps) {
  return (
    <section className="card" aria-label={title}>
      {title && (
        <header>
          <h2>{title}</h2>
          <div className="row muted">{aside}</div>
        </header>
      )}
      <div className={flush ? "card-flush" : "card-body"}>{children}</div>
    </section>
  );
}

/** Labelled values. Those that are empty are left out. */
export function Facts({ of, across }: { of: Record<string, ReactNode>; across?: boolean }) {
  return (
    <dl className={across ? "facts-across card" : "facts"}>
      {Object.entries(of).map(([label, value]) =>
        value ? (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{value}</dd>
          </div>
        ) : null,
      )}
    </dl>
  );
}

interface TabsProps {
  label: string;
  /** Labels by value. */
  options: Record<string, ReactNode>;
  value: string;
  onChange: (value: string) => void;
  look?: "tabs" | "segments";
}

export function Tabs({ label, options, value, onChange, look = "tabs" }: TabsProps) {
  return (
    <div className={look} role="group" aria-label={label}>
      {Object.entries(options).map(([option, text]) => (
        <button key={option} aria-pressed={option === value} onClick={() => onChange(option)}>
          {text}
        </button>
      ))}
    </div>
  );
}
