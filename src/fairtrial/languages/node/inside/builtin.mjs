// A reporter for node:test that gives each result as a line of JSON.
import { relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export default async function* (events) {
  const titles = [];
  const line = (fields) => JSON.stringify(fields) + "\n";
  const errors = {};
  for await (const { type, data } of events) {
    const path = data.file?.startsWith("file:") ? fileURLToPath(data.file) : (data.file ?? ".");
    const file = relative(".", path);
    if (type === "test:stderr") errors[file] = ((errors[file] ?? "") + data.message).slice(0, 2000);
    if (type === "test:start") titles.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;

    const error = data.details?.error;
    const message = String(error?.cause ?? error ?? "");
    // A file that fails to load, or has no test, is reported as a test with its own name.
    if (data.nesting === 0 && resolve(data.name) === resolve(path)) {
      yield line(error ? { broken: file, message: errors[file] ?? message } : { skipped: file });
    } else if (data.details?.type !== "suite") {
      const status = data.skip || data.todo ? "skipped" : error ? "failed" : "passed";
      const name = [...titles.slice(0, data.nesting), data.name].join(" > ");
      yield line({ test: `${file}::${name}`, status, message, time: data.details?.duration_ms / 1000 || 0 });
    }
  }
  yield line({ exit: 0 });
}
