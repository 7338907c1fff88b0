// Keeps the prompt cache warm in a pause, if the user has turned that on. Python says whether each call still pays.
import { ask } from './link.js'

const MARGIN_MS = 30_000
const LIFETIMES_MS = { '5m': 300_000, '1h': 3_600_000 }

let timer = null

export function stopWarming() {
  timer?.cancel()
  timer = null
}

/** `sentAt` is when the last request went out. `settings` are null while it is off. */
export async function keepWarm($, settings, sentAt, made = 0) {
  stopWarming()
  if (!settings) return
  const lifetime = LIFETIMES_MS[(await $.session.usage()).promptCache?.ttl] ?? LIFETIMES_MS['5m']
  const dueAt = sentAt + (settings.after_seconds ? settings.after_seconds * 1000 : lifetime - MARGIN_MS)
  const own = $.clock.after(Math.max(dueAt - (await $.clock.now()), 0), async () => {
    const { prompt } = await ask($, 'keep-warm', { made })
    const now = await $.clock.now()
    // After the machine has slept, the cache is gone.
    if (!prompt || timer !== own || now > sentAt + lifetime) return
    const reply = await $.model.fork({ prompt }).catch(() => ({}))
    const { was_warm } = await ask($, 'kept-warm', { reply: { usage: reply.usage } })
    if (was_warm && timer === own) await keepWarm($, settings, now, made + 1)
  })
  timer = own
}
