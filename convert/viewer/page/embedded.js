// The source for a file from `rt-convert --to html`, whose data is in the file itself.

/**
 * As convert/viewer/html.c writes it.
 * @typedef {object} EmbeddedIndex
 * @property {Overview} overview
 * @property {{shift: number, begin: number, end: number, isCut: boolean}[]} runs The shift is from a run's
 *   own clock to the timeline. The rest is the part of the timeline that it has data for, and whether --until
 *   ended that.
 * @property {{id: number, run: number}[]} threads As in the overview. Parts name their threads by id.
 * @property {{boxes: number, names: number}[]} lanes As in the overview: pieces of the pack.
 * @property {Record<string, EmbeddedProfileEntry>} profiles
 */

/** @param {string} text */
async function embeddedUnpack(text) {
  if (typeof DecompressionStream === "undefined") {
    throw new Error("This browser is too old. Use Chrome 85, Firefox 113, Safari 16.4 or later.");
  }
  const pack = await EmbeddedPack.open(text).catch(() => {
    throw new Error("The data in this file is damaged. Make it again with rt-convert --to html.");
  });
  /** @type {EmbeddedIndex} */
  const index = pack.json(0);
  return { pack, index, timeline: new EmbeddedTimeline(pack, index) };
}

/**
 * Each profile and lane is decoded when it is first asked for.
 * @returns {Source}
 */
function openEmbedded() {
  const unpacked = embeddedUnpack(document.getElementById("embedded-data")?.textContent ?? "");
  /** @type {Map<string, EmbeddedProfile>} */
  const profiles = new Map();
  return {
    overview: async () => (await unpacked).index.overview,
    detail: async (query) => (await unpacked).timeline.detail(query),
    async profile({ profile: name, range, threads }) {
      const { pack, index } = await unpacked;
      const type = index.overview.profiles.find((listed) => listed.name === name);
      if (!type) throw new Error(`The capture has no profile called ${name}.`);
      const profile = profiles.get(name) ?? new EmbeddedProfile(pack, index, index.profiles[name]);
      profiles.set(name, profile);
      return profile.query(type.timed ? range : null, threads);
    },
  };
}
