// Loads Chrome traces into the engine of DevTools, and prints for each the tracks that it built:
// every slice that it kept, parents first, as [name, category, depth, start, duration, self time].
import fs from "node:fs";

// The engine is written for the newest browsers.
for (const [name, mutate] of [["toSorted", "sort"], ["toReversed", "reverse"]]) {
  Array.prototype[name] ??= function (...parameters) {
    return [...this][mutate](...parameters);
  };
}
await import("@paulirish/trace_engine/analyze-trace.mjs");
const Trace = await import("@paulirish/trace_engine/models/trace/trace.js");

async function load(file) {
  const model = Trace.TraceModel.Model.createWithAllHandlers();
  await model.parse(JSON.parse(fs.readFileSync(file, "utf8")).traceEvents);
  const { Renderer, Meta } = model.parsedTrace().data;
  const tracks = [];
  for (const [pid, { threads }] of Renderer.processes) {
    for (const [tid, thread] of threads) {
      const nodes = thread.entries.map((entry) => Renderer.entryToNode.get(entry)).filter(Boolean);
      const slices = nodes.map(({ entry, depth, selfTime }) => {
        return [entry.name, entry.cat, depth, entry.ts, entry.dur, selfTime];
      });
      tracks.push({ pid, tid, process: Meta.processNames.get(pid)?.args.name, name: thread.name, slices });
    }
  }
  return { tracks, range: Meta.traceBounds.range };
}

const reports = [];
for (const file of process.argv.slice(2)) reports.push(await load(file));
console.log(JSON.stringify(reports));
