import { defineConfig } from "vite";

export default defineConfig({
  base: "./", // the server sets the page's <base>, so that it works under any path
  build: {
    outDir: "../src/perdure/server/console",
    emptyOutDir: true,
    assetsInlineLimit: 0, // the content security policy allows no inline fonts
    license: { fileName: "licenses.md" },
    target: ["chrome123", "firefox120", "safari17.5"], // the first with light-dark()
    rolldownOptions: { checks: { moduleLevelDirective: false } },
  },
  server: { proxy: { "/api": { target: "http://127.0.0.1:8233", changeOrigin: false } } },
});
