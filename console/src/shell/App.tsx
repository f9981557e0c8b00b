import { Unplug } from "lucide-react";
import { Suspense, useEffect, useState } from "react";
import { createBrowserRouter, Link, Route, Routes, useLocation } from "react-router";
import { RouterProvider } from "react-router/dom";
import { homeOf, namespace, openedAt } from "../api/client";
import { useAccess, useStaleness } from "../api/queries";
import { capital } from "../lib/format";
import { routes } from "../routes";
import { Empty, Loaded, Notice } from "../ui/States";
import { Toasts } from "../ui/Toasts";
import { Crash } from "./Crash";
import { KeyEntry } from "./KeyEntry";
import { Sidebar } from "./Sidebar";

// Only a router of this kind lets a page with unsaved edits hold up a link, or Back.
const router =
  namespace &&
  createBrowserRouter([{ path: "*", element: <Frame /> }], { basename: homeOf(namespace) });

export function App() {
  const access = useAccess();
  const [needsKey, setNeedsKey] = useState(false);
  if (!needsKey && access.error?.status === 401) setNeedsKey(true);
  if (needsKey) return <KeyEntry />;
  return (
    <Loaded query={access}>
      {(granted) =>
        router ? (
          <RouterProvider router={router} />
        ) : (
          <IntoNamespace name={granted.namespace ?? "default"} />
        )
      }
    </Loaded>
  );
}

function IntoNamespace({ name }: { name: string }) {
  useEffect(() => location.replace(homeOf(name) + openedAt + location.search), [name]);
  return null;
}

function CutOff() {
  const why = useStaleness();
  if (!why) return null;
  return (
    <div className="cut-off">
      <Notice icon={Unplug} title="The server is not answering">
        {capital(why).replace(/\.?$/, ".")} This page shows what it last said, and catches up by
        itself.
      </Notice>
    </div>
  );
}

function Frame() {
  const { pathname } = useLocation();
  useEffect(() => void scrollTo(0, 0), [pathname]);
  return (
    <div className="frame">
      <button className="skip button" onClick={() => document.getElementById("content")?.focus()}>
        Skip to content
      </button>
      <Sidebar />
      <main id="content" tabIndex={-1}>
        <CutOff />
        <Crash key={pathname}>
          <Suspense>
            <Routes>
              {routes.map(({ path, element }) => (
                <Route key={path} path={path} element={element} />
              ))}
              <Route
                path="*"
                element={
                  <Empty title="No page has this address">
                    <Link to="/">Go to the overview</Link>
                  </Empty>
                }
              />
            </Routes>
          </Suspense>
        </Crash>
      </main>
      <Toasts />
    </div>
  );
}
