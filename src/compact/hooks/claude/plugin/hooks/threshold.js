// Inside a turn only the client may start a compaction, so its threshold is lowered for one request. There is one
// threshold for the whole process: meanwhile the client offers to compact every other loop too, which must be declined.

// A loop that saw the lowered threshold may reach our hook after it has been put back.
const ECHO_MS = 2_000
const LONGEST_HOLD_MS = 10_000

/** Since when each loop has held the threshold down. */
const holders = new Map()
/** When each loop last let go. */
const releases = new Map()
let usersOwn = null
let changes = Promise.resolve()

async function setThreshold($, { percent, window }) {
  await $.env.set('CLAUDE_AUTOCOMPACT_PCT_OVERRIDE', percent)
  await $.env.set('CLAUDE_CODE_AUTO_COMPACT_WINDOW', window)
}

async function followHolders($) {
  if (holders.size && !usersOwn) {
    const percent = await $.env.get('CLAUDE_AUTOCOMPACT_PCT_OVERRIDE')
    const window = await $.env.get('CLAUDE_CODE_AUTO_COMPACT_WINDOW')
    usersOwn = { percent, window }
    // On some models the client has no threshold until a window is named.
    await setThreshold($, { percent: '0.001', window: window || String((await $.session.usage()).context.window) })
  } else if (!holders.size && usersOwn) {
    await setThreshold($, usersOwn)
    usersOwn = null
  }
}

/** One change at a time, or our value could be taken for the user's. */
function update($) {
  changes = changes.catch(() => {}).then(() => followHolders($))
  return changes
}

export const isArmed = loop => holders.has(loop)

export async function arm($, loop) {
  holders.set(loop, Date.now())
  await update($)
}

export async function disarm($, loop) {
  if (!holders.delete(loop)) return
  for (const [other, at] of releases) if (Date.now() - at > ECHO_MS) releases.delete(other)
  releases.set(loop, Date.now())
  await update($)
}

export function isLoweredForAnother(loop) {
  const recent = [...releases].filter(([, at]) => Date.now() - at < ECHO_MS)
  return [...holders, ...recent].some(([holder]) => holder !== loop)
}

/** Other loops, which were stopped before their next request. */
export const overdueHolders = loop =>
  [...holders.keys()].filter(holder => holder !== loop && Date.now() - holders.get(holder) > LONGEST_HOLD_MS)
