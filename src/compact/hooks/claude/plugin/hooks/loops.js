// One loop of model calls, the main conversation's or a subagent's: when to ask Python, and how its cut is made.
import { ask, hasChanged, newestRow, whereabouts } from './link.js'
import { newRequests } from './refusals.js'
import { keptRows, signOf, summaryResponse, withTail } from './summary.js'
import { arm, disarm, isArmed, isLoweredForAnother, overdueHolders } from './threshold.js'
import { stopWarming } from './warming.js'

// The client ends a turn whose compactions keep coming closer together than this ("Autocompact is thrashing").
const CALLS_BETWEEN_CUTS = 3
const CALLS_BETWEEN_TRIES = 10
const SUMMARY_WAIT_MS = 600_000
const CHARS_PER_TOKEN = 3
const NOTES = /<notes>\s*\S[^]*<\/notes>/

/** The cuts that the client's compactions are making now. */
const compacting = new Set()

export function newLoop() {
  return {
    agentId: undefined,
    about: {}, // What Python needs to find a subagent.
    isOver: false,
    isAwaitingAnswer: false,
    watch: null, // A promise of the sizes from which Python wants to be asked.
    isDue: false, // Python is to be asked whatever the size.
    notes: null,
    model: '', // Of the last call.
    requests: newRequests(),
    tokens: 0,
    calls: 0,
    callsSinceCut: Infinity,
    toolCallsUnreminded: 0,
    cut: null, // Decided, and waiting for the client to compact.
    summary: '', // The text of the cut in force.
    canRecall: true,
    canArm: true,
    canCompact: true,
    canFork: false, // The client's last request is of the conversation as it stands: no rewind can have come since.
    onStep: null,
    stopSummary: null, // Gives up the one that the client is writing in the background.
  }
}

async function nextModel($, loop) {
  return loop.agentId ? loop.model : $.session.model()
}

/** Brings the ledger up to date and learns when to ask next. Nobody waits for it until a cut could be made. */
export function review($, loop) {
  const details = Promise.all([newestRow($, loop.agentId), loop.notes])
  loop.watch = details.then(
    ([newest_row, notes]) => ask($, 'review', { ...loop.about, newest_row, notes_chars: notes?.text?.length }),
    () => ({}),
  )
}

/** The client's last request again, with our question, so that it is read from the cache. Null if it would not be. */
async function fork($, loop, request, signal) {
  const isReady = async () => loop.canFork && (loop.agentId || (await $.session.usage()).promptCache?.isWarm !== false)
  if (!request.blocking && !(await isReady())) await new Promise(resolve => (loop.onStep = resolve))
  if (loop.isOver || signal?.aborted || !(await isReady())) return null
  if (loop.agentId) {
    return $.model.complete({ from: { agentId: loop.agentId }, prompt: request.follow_up }, { signal }).catch(() => null)
  }
  return $.model.fork({ prompt: request.follow_up }, { signal }).catch(() => null)
}

async function summarise($, loop, request, signal) {
  // Taken now, since /clear may begin another session before the summary is back.
  const details = { ...(await whereabouts($)), ...loop.about, cut_id: request.id }
  if (!request.prompt) return ask($, 'summarise', details, SUMMARY_WAIT_MS)
  const { system, prompt, max_tokens: maxTokens } = request
  const model = request.model || (await nextModel($, loop))
  const forked = request.follow_up ? await fork($, loop, request, signal) : null
  const isOver = NOTES.test(forked?.text ?? '') || signal?.aborted
  const reply = isOver
    ? {}
    : await $.model
        .complete({ model, system, prompt, maxTokens, timeoutMs: request.timeout_ms }, { signal })
        .catch(error => ({ reason: String(error) }))
  const replies = { forked: { model, ...forked }, reply: { model, ...reply, was_stopped: signal?.aborted } }
  return ask($, 'summarised', { ...details, ...replies })
}

/** The cut to make now, if there is one. */
async function decide($, loop, question) {
  if (question.trigger || question.moment === 'resume') loop.canFork = false
  Object.assign(question, loop.about, { model: await nextModel($, loop), last_model: loop.model })
  let answer = await ask($, 'decide', question)
  if (answer.summary?.blocking) {
    await summarise($, loop, answer.summary)
    answer = await ask($, 'decide', question)
  }
  if (answer.summary) {
    // A timer's work outlives the hook that set it.
    $.clock.after(0, () => {
      const stop = new AbortController()
      const done = summarise($, loop, answer.summary, stop.signal).then(() => (loop.isDue = true))
      if (answer.summary.prompt) loop.stopSummary = () => Promise.all([stop.abort(), loop.onStep?.(), done])
      return done
    })
  }
  loop.watch = Promise.resolve(answer.watch ?? {})
  return answer.cut ?? null
}

/** Python is started only from the size that it named. */
export async function consider($, loop, moment, mayBeCold = false) {
  if (!loop.canCompact || !loop.canRecall) return false
  if (await hasChanged($, (await loop.watch)?.stamps)) review($, loop)
  const watch = (await loop.watch) ?? {}
  const hasReached = size => Number.isFinite(size) && loop.tokens >= size
  const isCold = mayBeCold || loop.model !== (await nextModel($, loop))
  if (!loop.isDue && !hasReached(isCold ? watch.cold_tokens : watch.warm_tokens)) {
    // With no sizes, Python has failed. It gets another try now and then.
    const mayHaveRecovered = watch.warm_tokens === undefined && loop.calls % CALLS_BETWEEN_TRIES === 0
    if (hasReached(watch.review_tokens) || mayHaveRecovered) review($, loop)
    return false
  }
  loop.isDue = false
  loop.cut = await decide($, loop, { moment, newest_row: await newestRow($, loop.agentId) })
  return loop.cut !== null
}

export async function giveUp($, loop, cut, why) {
  loop.cut = null
  await disarm($, loop)
  if (cut) await ask($, 'abandoned', { ...loop.about, cut_id: cut.id, why })
}

/** The client's compaction, which makes the cut. */
async function compactWith($, loop, e, next, cut, kept) {
  loop.summary = cut.summary
  compacting.add(cut)
  const messages = e.messages.filter(row => !cut.thinking_rows.includes(row.handle))
  const compacted = await next({ ...e, messages, instructions: signOf(cut) }).catch(error => ({ failure: error }))
  compacting.delete(cut)
  if (!compacted.messages) {
    Object.assign(loop, { canCompact: false, summary: '' })
    await giveUp($, loop, cut, `the client did not compact: ${compacted.skip ?? compacted.failure}`)
    return compacted.skip === undefined ? null : compacted
  }
  Object.assign(loop.requests, { untried: cut.id, summarised: cut.request ?? '' })
  $.ui.log(loop.agentId ? `Subagent "${loop.title}": ${cut.notice}` : cut.notice)
  return withTail(compacted, cut, kept)
}

export async function compaction($, loop, e, next) {
  for (const holder of overdueHolders(loop)) await giveUp($, holder, holder.cut, 'no request followed')
  // While a call is unanswered, it is the provider that found the prompt too long.
  const isUnasked = ['auto', 'precompute'].includes(e.trigger) && !loop?.cut && !loop?.isAwaitingAnswer
  if (isUnasked && isLoweredForAnother(loop)) return { skip: 'Not needed yet.' }
  if (!loop?.canRecall) return next(e)
  if (e.trigger === 'precompute') {
    const willCut = Number.isFinite((await loop.watch)?.cold_tokens)
    return willCut ? { skip: 'compact makes the next cut.' } : next(e)
  }

  const isOurs = loop.cut !== null
  // A context that is full again this soon was not given enough room, and instructions are for a model to follow.
  const isForNative = e.instructions || (e.trigger === 'auto' && loop.callsSinceCut < CALLS_BETWEEN_CUTS)
  const question = { moment: 'mid_turn', trigger: e.trigger, newest_row: e.messages.at(-1)?.handle }
  const cut = loop.cut ?? (isForNative ? null : await decide($, loop, question))
  const kept = cut && keptRows(cut, e.messages)
  await giveUp($, loop, kept ? null : cut, 'the conversation changed before the cut was made')
  if (!kept && isOurs) return { skip: 'The conversation changed, so compact made no cut.' }

  if (!loop.agentId) stopWarming()
  Object.assign(loop, { notes: null, summary: '', tokens: 0, callsSinceCut: 0 })
  const compacted = kept && (await compactWith($, loop, e, next, cut, kept))
  return compacted ?? (isOurs ? { skip: 'compact could not make its cut.' } : next(e))
}

/** Our answer, if this is the client's request for the summary that a cut stands in for. */
export function ownResponse(e) {
  for (const cut of compacting) {
    const response = summaryResponse(cut, e)
    if (!response) continue
    cut.request = e.init.body
    return response
  }
  return null
}

export async function beforeStep($, loop, model) {
  if (isArmed(loop)) {
    loop.canArm = false
    await giveUp($, loop, loop.cut, 'the client did not compact; its auto-compaction may be off')
  }
  Object.assign(loop, { model, isAwaitingAnswer: true })
}

export function afterStep($, loop, usage) {
  const { input_tokens, cache_read_input_tokens, cache_creation_input_tokens, output_tokens } = usage
  loop.tokens = input_tokens + cache_read_input_tokens + cache_creation_input_tokens + output_tokens
  loop.calls += 1
  loop.callsSinceCut += 1
  Object.assign(loop, { canFork: true, isAwaitingAnswer: false })
  loop.onStep?.()
  if (!loop.watch || loop.callsSinceCut === 1) review($, loop)
}

export async function afterTools($, loop, toolCalls) {
  loop.tokens += JSON.stringify(toolCalls.map(call => call.tool_response)).length / CHARS_PER_TOKEN
  // The review that the first call starts is given the time of the second.
  const mayCut = loop.canArm && loop.calls > 1 && loop.callsSinceCut >= CALLS_BETWEEN_CUTS
  if (mayCut && (await consider($, loop, 'mid_turn'))) await arm($, loop)
}
