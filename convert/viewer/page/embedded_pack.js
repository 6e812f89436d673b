// Unpacks the data that rt-convert puts into an HTML file. convert/viewer/pack.h has the layout.

/**
 * Undoes rt_pack_difference.
 * @param {number} packed
 */
function embeddedDifference(packed) {
  return packed % 2 ? -(packed + 1) / 2 : packed / 2;
}

class EmbeddedReader {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  // It multiplies, because a shift would stop at 32 bits.
  number() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }
}

class EmbeddedPack {
  /** @param {string} text Lines of base64. */
  static async open(text) {
    const lines = text.trim().split(/\s+/);
    const compressed = lines.map((line) => {
      const letters = atob(line);
      const bytes = new Uint8Array(letters.length);
      for (let at = 0; at < letters.length; at++) bytes[at] = letters.charCodeAt(at);
      return bytes;
    });
    // In one piece, which unpacks much faster than many.
    const stream = new Blob([await new Blob(compressed).arrayBuffer()]).stream();
    const plain = new Response(stream.pipeThrough(new DecompressionStream("gzip")));
    return new EmbeddedPack(new Uint8Array(await plain.arrayBuffer()));
  }

  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    /** @type {Uint8Array[][]} By piece. */
    this.records = [];
    for (const reader = new EmbeddedReader(bytes); reader.at < bytes.length; ) {
      const piece = reader.number();
      const size = reader.number();
      (this.records[piece] ??= []).push(bytes.subarray(reader.at, (reader.at += size)));
    }
  }

  /** @param {number} piece */
  json(piece) {
    return JSON.parse(new TextDecoder().decode(this.records[piece][0]));
  }

  /**
   * @param {number} piece
   * @param {number} columnCount
   * @returns {Float64Array[]} New columns, which the caller may change.
   */
  table(piece, columnCount) {
    const readers = (this.records[piece] ?? []).map((block) => new EmbeddedReader(block));
    const sizes = readers.map((reader) => reader.number());
    const rows = sizes.reduce((sum, size) => sum + size, 0);
    return Array.from({ length: columnCount }, () => {
      const column = new Float64Array(rows);
      let row = 0;
      readers.forEach((reader, block) => {
        for (const end = row + sizes[block]; row < end; row++) column[row] = reader.number();
      });
      return column;
    });
  }
}
