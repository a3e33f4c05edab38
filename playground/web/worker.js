// Runs Python. It is handed every file that it needs, since it may fetch none.

import { loadPyodide } from "pyodide";
import createPyodideModule from "pyodide/pyodide.asm.mjs";
import lockFile from "pyodide/pyodide-lock.json";

const ROOT = "handed://files/";
const SIGURG = 23, MS_BETWEEN_LOOKS = 125;

// Python polls this for signals. With no threads, it is what wakes Hocket's watchdog.
function ticker() {
  let polls = 0, next = 0;
  return {
    get 0() {
      if (++polls % 16 || Date.now() < next) return 0;
      next = Date.now() + MS_BETWEEN_LOOKS;
      return SIGURG;
    },
    set 0(_) {},
  };
}

async function start(files, port) {
  const realFetch = self.fetch;
  self.fetch = async (url) =>
    new Response(files[String(url).slice(ROOT.length)], { headers: { "Content-Type": "application/wasm" } });
  const python = await loadPyodide({
    indexURL: ROOT,
    packageBaseUrl: ROOT,
    stdLibURL: `${ROOT}stdlib.zip`,
    lockFileContents: { ...lockFile, packages: {} },
    createPyodideModule,
    env: { PYTHONHASHSEED: "0", PYTHONDONTWRITEBYTECODE: "1" },
    stdin: () => null,
    stdout: () => {}, // The session collects what a program prints.
    stderr: () => {},
  });
  self.fetch = realFetch;
  const extractDir = python.pyimport("sysconfig").get_path("purelib");
  python.unpackArchive(files["packages.zip"], "zip", { extractDir });
  python.pyimport("hocket_playground.posing").pose_as_linux();
  python.setInterruptBuffer(ticker());
  const onProgress = (runs, fraction) => port.postMessage({ progress: { runs, fraction } });
  return python.pyimport("hocket_playground.session").Session(onProgress);
}

addEventListener("message", async ({ data: files, ports: [port] }) => {
  const reply = async (answer) => {
    try {
      port.postMessage({ reply: await answer() });
    } catch (error) {
      port.postMessage({ crash: String(error).slice(-500) });
    }
  };
  await reply(async () => {
    const session = await start(files, port);
    port.onmessage = ({ data: { name, request } }) => reply(() => session.answer(name, request));
    return "ready";
  });
}, { once: true });
