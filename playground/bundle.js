// The part of `make site` that needs Node: node bundle.js PACKAGES.zip OUT

import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { loadPyodide } from "pyodide";

const [packages, out] = process.argv.slice(2);
const here = (path) => fileURLToPath(new URL(path, import.meta.url));

await build({
  entryPoints: ["web/app.js", "web/worker.js", "web/style.css"].map(here),
  outdir: out,
  bundle: true,
  minify: true,
  format: "esm",
  external: ["node:*", "ws"], // Pyodide imports these only under Node.
  logLevel: "error",
});
copyFileSync(here("node_modules/pyodide/pyodide.asm.wasm"), join(out, "pyodide.asm.wasm"));

const python = await loadPyodide();
python.unpackArchive(new Uint8Array(readFileSync(packages)), "zip", { extractDir: python.pyimport("sysconfig").get_path("purelib") });
python.pyimport("hocket_playground.compiling").write_archives("/tmp");
for (const name of ["stdlib.zip", "packages.zip"]) {
  writeFileSync(join(out, name), python.FS.readFile(`/tmp/${name}`));
}
