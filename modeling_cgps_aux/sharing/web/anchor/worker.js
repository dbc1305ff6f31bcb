// Runs the export's own predictor.py, with Pyodide. The first message lists the files to load,
// and each later one is a request.

import { openRuntime } from "./graphs.js";
import { load } from "./parts.js";
import { loadPyodide } from "./pyodide.js";
import { Tokenizer } from "./tokenizers.js";

let answer;
let received = 0;

async function download(name) {
  const counter = new TransformStream({
    transform(chunk, out) {
      postMessage({ bytes: (received += chunk.length) });
      out.enqueue(chunk);
    },
  });
  const body = (await load(name)).body.pipeThrough(counter);
  return [name, await new Response(body).arrayBuffer()];
}

async function start({ libraries, exported }) {
  const files = new Map(await Promise.all([...libraries, ...exported].map(download)));
  // Pyodide would fetch its files by itself, and wait for ever if one did not come.
  const headers = { "Content-Type": "application/wasm" };
  self.fetch = async (url) => new Response(files.get(`${url}`.split("/").pop()), { headers });
  const python = await loadPyodide({ indexURL: new URL(".", location.href).href });
  python.unpackArchive(files.get("numpy.whl"), "wheel", { extractDir: "/export" });
  for (const name of exported) {
    python.FS.mkdirTree(`/export/${name}`.replace(/\/[^/]*$/, ""));
    python.FS.writeFile(`/export/${name}`, new Uint8Array(files.get(name)), { canOwn: true });
  }
  const openGraph = await openRuntime(files.get("onnxruntime.wasm"));
  python.registerJsModule("host", {
    open_graph: (path) => openGraph(python.FS.readFile(path)),
    open_tokenizer: (json) => new Tokenizer(JSON.parse(json), {}),
  });
  python.runPython("import sys; sys.path.append('/export')");
  answer = python.pyimport("browser").answer;
  files.clear();
}

onmessage = async ({ data }) => {
  try {
    postMessage({ reply: answer ? answer(data) : await start(data) });
  } catch (error) {
    postMessage({ fault: error.message.trim().split("\n").pop() });
  }
};
