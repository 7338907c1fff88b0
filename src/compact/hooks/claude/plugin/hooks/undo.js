// The client keeps nothing of what a compaction dropped. So Python appends the undo, and the session is loaded again.
import { ask, newestRow } from './link.js'

// The client swaps no conversation while a hook holds it, and writes its transcript a little late.
const SETTLE_MS = 400

/** Takes out a cut that was undone, or that the provider has just refused. Only the terminal client can. */
export function restoreSoon($, isExpected) {
  $.clock.after(SETTLE_MS, async () => {
    const { text } = await ask($, 'restore', { newest_row: await newestRow($) })
    const loaded = text && (await $.session.load({ id: await $.session.id() }).catch(() => null))
    if (loaded?.id) $.ui.log(text)
    else if (text || isExpected) $.ui.log('The session could not be loaded again. To get the context back, quit and resume it.')
  })
}
