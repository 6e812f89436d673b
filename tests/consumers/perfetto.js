// perfetto.js QUERIES FILE...: loads each trace into Perfetto's own trace processor, and prints for each the rows
// of the queries, which are a JSON object of SQL by name. The processor is the web worker of Perfetto's UI.
import fs from "node:fs";
import vm from "node:vm";

const APPEND = 1, FINALIZE = 2, QUERY = 3, RESET = 11;
const CELL_NULL = 1, CELL_INTEGER = 2, CELL_DOUBLE = 3, CELL_STRING = 4;

function varint(number) {
  const bytes = [];
  for (; number >= 128; number = Math.floor(number / 128)) bytes.push((number % 128) + 128);
  return Buffer.from([...bytes, number]);
}

function field(number, value) {
  if (typeof value === "number") return Buffer.concat([varint(number * 8), varint(value)]);
  return Buffer.concat([varint(number * 8 + 2), varint(value.length), value]);
}

class Cursor {
  constructor(bytes = Buffer.alloc(0)) {
    this.bytes = bytes;
    this.at = 0;
  }

  get done() {
    return this.at >= this.bytes.length;
  }

  integer() {
    let value = 0n;
    for (let shift = 0n; ; shift += 7n) {
      const byte = this.bytes[this.at++];
      value |= BigInt(byte & 127) << shift;
      if (byte < 128) return Number(BigInt.asIntN(64, value));
    }
  }

  take(size) {
    return this.bytes.subarray(this.at, (this.at += size));
  }
}

// Gives a function from a field's number to its values. The replies have only integers and bytes.
function decode(bytes) {
  const fields = new Map();
  for (const cursor = new Cursor(bytes); !cursor.done; ) {
    const tag = cursor.integer();
    if (!fields.has(tag >> 3)) fields.set(tag >> 3, []);
    fields.get(tag >> 3).push(tag & 7 ? cursor.take(cursor.integer()) : cursor.integer());
  }
  return (number) => fields.get(number) ?? [];
}

// Gives a function that makes a request and returns the replies.
async function startProcessor() {
  const folder = new URL("bin/", import.meta.url);
  const self = { location: { href: "" } };
  class XMLHttpRequest {
    open() {}
    send() {
      this.response = fs.readFileSync(new URL("trace_processor.wasm", folder));
    }
  }
  const quiet = { log: console.error, warn: console.error };
  const worker = { self, XMLHttpRequest, importScripts() {}, console: quiet };
  const source = fs.readFileSync(new URL("engine_bundle.js", folder), "utf8");
  vm.compileFunction(source, Object.keys(worker))(...Object.values(worker));
  await new Promise((resolve) => setTimeout(resolve));

  const received = [];
  const port = { postMessage: (bytes) => received.push(bytes) };
  self.onmessage({ data: port });
  let sequence = 0;
  return (method, ...fields) => {
    port.onmessage({ data: field(1, Buffer.concat([field(1, ++sequence), field(2, method), ...fields])) });
    return decode(Buffer.concat(received.splice(0)))(1).map(decode);
  };
}

function cellsOf(batch) {
  const integers = new Cursor(batch(2)[0]);
  const doubles = new Cursor(batch(3)[0]);
  const strings = new TextDecoder("utf-8", { fatal: true }).decode(batch(5)[0]).split("\0").values();
  const readers = {
    [CELL_NULL]: () => null,
    [CELL_INTEGER]: () => integers.integer(),
    [CELL_DOUBLE]: () => doubles.take(8).readDoubleLE(),
    [CELL_STRING]: () => strings.next().value,
  };
  return [...(batch(1)[0] ?? [])].map((type) => readers[type]());
}

function query(request, sql) {
  const results = request(QUERY, field(103, field(1, Buffer.from(sql)))).map((reply) => decode(reply(203)[0]));
  const error = results.flatMap((result) => result(2)).join("");
  if (error) throw new Error(error);
  const width = results[0](1).length;
  const cells = results.flatMap((result) => result(3).map(decode).flatMap(cellsOf));
  return Array.from({ length: cells.length / width }, (_, row) => cells.slice(row * width, (row + 1) * width));
}

async function load(request, file) {
  request(RESET, field(107, Buffer.alloc(0)));
  for await (const bytes of fs.createReadStream(file, { highWaterMark: 1 << 20 })) {
    const error = decode(request(APPEND, field(101, bytes))[0](201)[0])(2).join("");
    if (error) throw new Error(`${file}: ${error}`);
  }
  request(FINALIZE);
}

const [queries, ...files] = process.argv.slice(2);
const request = await startProcessor();
const reports = [];
for (const file of files) {
  await load(request, file);
  const answers = Object.entries(JSON.parse(queries)).map(([name, sql]) => [name, query(request, sql)]);
  reports.push(Object.fromEntries(answers));
}
console.log(JSON.stringify(reports));
