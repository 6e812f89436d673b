// The source that asks rt-view. The page's address ends in the token, so every address here is relative.

const SERVED_MOST_LANES = 500;
const SERVED_MOST_PIXELS = 16384;

/**
 * @param {string} path
 * @param {Record<string, string | number>} query
 * @returns {Promise<any>}
 */
async function askServer(path, query) {
  const search = Object.entries(query).map(([name, value]) => `${name}=${value}`);
  const response = await fetch(`${path}?${search.join("&")}`).catch(() => {
    throw new Error("rt-view doesn't answer. If it has ended, start it again and open its new address.");
  });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

/**
 * rt-view takes whole nanoseconds, and no empty range.
 * @param {number} begin
 * @param {number} end
 */
function wholeRange(begin, end) {
  const first = Math.max(0, Math.floor(begin));
  return { begin: first, end: Math.max(first + 1, Math.ceil(end)) };
}

/**
 * Each part numbers its functions from 0, and calls its lanes by their ids.
 * @param {Detail[]} parts
 * @param {Map<number, number>} lanesById
 * @returns {Detail}
 */
function joinDetails(parts, lanesById) {
  let offset = 0;
  const lanes = parts.flatMap((part) => {
    const first = offset;
    offset += part.functions.name.length;
    return part.lanes.map((lane) => ({
      ...lane,
      lane: lanesById.get(lane.lane) ?? -1,
      function: lane.function.map((index) => index + first),
    }));
  });
  const order = new Map([...lanesById.values()].map((lane, place) => [lane, place]));
  return {
    functions: {
      name: parts.flatMap(({ functions }) => functions.name),
      file: parts.flatMap(({ functions }) => functions.file),
      line: parts.flatMap(({ functions }) => functions.line),
      category: parts.flatMap(({ functions }) => functions.category),
    },
    lanes: lanes.sort((left, right) => (order.get(left.lane) ?? 0) - (order.get(right.lane) ?? 0)),
  };
}

/** @returns {Promise<Source>} */
async function openServed() {
  /** @type {{overview?: Overview, laneIds: number[], threadIds: number[]}} The last overview's. */
  let known = { laneIds: [], threadIds: [] };
  return {
    async overview() {
      const answer = await askServer("overview", {});
      known = answer;
      return answer.overview;
    },

    profile({ profile, range, threads }) {
      return askServer("profile", {
        profile,
        ...(range && wholeRange(...range)),
        ...(threads && { ids: threads.map((thread) => known.threadIds[thread]).join() }),
      });
    },

    async detail({ begin, end, pixels, lanes }) {
      const ids = lanes.map((lane) => known.laneIds[lane]);
      const query = {
        ...wholeRange(begin, end),
        pixels: Math.min(Math.max(1, Math.ceil(pixels)), SERVED_MOST_PIXELS),
      };
      /** @type {Detail[]} */
      const parts = [];
      for (let first = 0; first < ids.length; first += SERVED_MOST_LANES) {
        const some = ids.slice(first, first + SERVED_MOST_LANES).join();
        parts.push(...(await askServer("detail", { ...query, ids: some })).parts);
      }
      return joinDetails(parts, new Map(ids.map((id, index) => [id, lanes[index]])));
    },
  };
}
