import { Monitor, Moon, Sun } from "lucide-react";
import { useState } from "react";
import { Tabs } from "../ui/Page";

const saved = () => localStorage.getItem("perdure.theme") ?? "system";

export function applyTheme() {
  document.documentElement.dataset.theme = saved();
}

export function ThemeSwitch() {
  const [theme, setTheme] = useState(saved);
  return (
    <Tabs
      look="segments"
      label="Theme"
      options={{
        system: <Monitor role="img" aria-label="System theme" />,
        light: <Sun role="img" aria-label="Light theme" />,
        dark: <Moon role="img" aria-label="Dark theme" />,
      }}
      value={theme}
      onChange={(chosen) => {
        localStorage.setItem("perdure.theme", chosen);
        applyTheme();
        setTheme(chosen);
      }}
    />
  );
}
