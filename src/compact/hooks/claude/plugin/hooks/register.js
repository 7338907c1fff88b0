// Tells Python when a cut could be made, and carries out its answer. A hook that throws is skipped by the client.
import { OUR_COMMANDS, runCommand } from './commands.js'
import { ask, hasChanged, newestRow, whereabouts } from './link.js'
import { newRequests, sendSafely, watchStep } from './refusals.js'
import { isRepeat, keptRows, signOf, summaryResponse, withTail } from './summary.js'
import { restoreSoon } from './undo.js'
import { keepWarm, stopWarming } from './warming.js'

// Earlier clients take a plugin's compaction, but lose it at the next resume.
const FIRST_LIVE_VERSION = '2.1.347'
// The client ends a turn whose compactions keep coming closer together than this ("Autocompact is thrashing").
const CALLS_BETWEEN_CUTS = 3
const CALLS_BETWEEN_TRIES = 10
const SUMMARY_WAIT_MS = 600_000
const CHARS_PER_TOKEN = 3
const CUT_MARK = /\n\[compact cut [0-9a-f]{12}\]$/
const NOTES = /<notes>\s*\S[^]*<\/notes>/
const OUR_TOOLS = /^mcp__plugin_compact_compact__/

/** Null on a client that is too old. */
let session = null
let turnsEnded = 0
/**
 * Whether a hook has run that an organisation's guard withholds along with `session.compact`. Until then we start no
 * compaction, since the client would answer it with its own, paid summary.
 */
let isTrusted = false

function newSession(isInteractive) {
  return {
    isInteractive,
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
    compacting: null, // The cut that the client's compaction is making now.
    summary: '', // The text of the cut in force.
    armed: null, // The user's own threshold, while ours stands in its place.
    canArm: true,
    canCompact: true,
    canFork: false, // The client's last request is of the conversation as it stands: no rewind can have come since.
    onStep: null,
    stopSummary: null, // Gives up the one that the client is writing in the background.
  }
}

/** Brings the ledger up to date and learns when to ask next. Nobody waits for it until a cut could be made. */
function review($) {
  const details = Promise.all([newestRow($), session.notes])
  session.watch = details.then(
    ([newest_row, notes]) => ask($, 'review', { newest_row, notes_chars: notes?.text?.length }),
    () => ({}),
  )
}

/** The client's last request again, with our question, so that it is read from the cache. Null if it would not be. */
async function fork($, request, signal) {
  const isReady = async () => session.canFork && (await $.session.usage()).promptCache?.isWarm !== false
  const asking = session
  if (!request.blocking && !(await isReady())) await new Promise(resolve => (asking.onStep = resolve))
  if (session !== asking || signal?.aborted || !(await isReady())) return null
  return $.model.fork({ prompt: request.follow_up }, { signal }).catch(() => null)
}

async function summarise($, request, signal) {
  // Taken now, since /clear may begin another session before the summary is back.
  const details = { ...(await whereabouts($)), cut_id: request.id }
  if (!request.prompt) return ask($, 'summarise', details, SUMMARY_WAIT_MS)
  const { system, prompt, max_tokens: maxTokens } = request
  const model = request.model || (await $.session.model())
  const forked = request.follow_up ? await fork($, request, signal) : null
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
async function decide($, question) {
  const asking = session
  if (question.trigger || question.moment === 'resume') asking.canFork = false
  Object.assign(question, { model: await $.session.model(), last_model: asking.model })
  let answer = await ask($, 'decide', question)
  if (answer.summary?.blocking) {
    await summarise($, answer.summary)
    answer = await ask($, 'decide', question)
  }
  if (answer.summary) {
    // A timer's work outlives the hook that set it.
    $.clock.after(0, () => {
      const stop = new AbortController()
      const done = summarise($, answer.summary, stop.signal).then(() => (asking.isDue = true))
      if (answer.summary.prompt) asking.stopSummary = () => Promise.all([stop.abort(), done])
      return done
    })
  }
  asking.watch = Promise.resolve(answer.watch ?? {})
  return answer.cut ?? null
}

/** Python is started only from the size that it named. */
async function consider($, moment, mayBeCold = false) {
  if (!isTrusted || !session.canCompact) return false
  if (await hasChanged($, (await session.watch)?.stamps)) review($)
  const watch = (await session.watch) ?? {}
  const hasReached = size => Number.isFinite(size) && session.tokens >= size
  const isCold = mayBeCold || session.model !== (await $.session.model())
  if (!session.isDue && !hasReached(isCold ? watch.cold_tokens : watch.warm_tokens)) {
    // With no sizes, Python has failed. It gets another try now and then.
    const mayHaveRecovered = watch.warm_tokens === undefined && session.calls % CALLS_BETWEEN_TRIES === 0
    if (hasReached(watch.review_tokens) || mayHaveRecovered) review($)
    return false
  }
  session.isDue = false
  session.cut = await decide($, { moment, newest_row: await newestRow($) })
  return session.cut !== null
}

async function setThreshold($, { percent, window }) {
  await $.env.set('CLAUDE_AUTOCOMPACT_PCT_OVERRIDE', percent)
  await $.env.set('CLAUDE_CODE_AUTO_COMPACT_WINDOW', window)
}

/** Inside a turn only the client may start a compaction, so its threshold is lowered for one request. */
async function arm($) {
  const percent = await $.env.get('CLAUDE_AUTOCOMPACT_PCT_OVERRIDE')
  const window = await $.env.get('CLAUDE_CODE_AUTO_COMPACT_WINDOW')
  session.armed = { percent, window }
  // On some models the client has no threshold until a window is named.
  await setThreshold($, { percent: '0.001', window: window || String((await $.session.usage()).context.window) })
}

async function disarm($) {
  if (!session?.armed) return
  await setThreshold($, session.armed)
  session.armed = null
}

async function giveUp($, cut, why) {
  session.cut = null
  await disarm($)
  if (cut) await ask($, 'abandoned', { cut_id: cut.id, why })
}

/** The client's compaction, which makes the cut. */
async function compactWith($, e, next, cut, kept) {
  const compacting = Object.assign(session, { compacting: cut, summary: cut.summary })
  const messages = e.messages.filter(row => !cut.thinking_rows.includes(row.handle))
  const compacted = await next({ ...e, messages, instructions: signOf(cut) }).catch(error => ({ failure: error }))
  compacting.compacting = null
  if (!compacted.messages) {
    Object.assign(compacting, { canCompact: false, summary: '' })
    await giveUp($, cut, `the client did not compact: ${compacted.skip ?? compacted.failure}`)
    return compacted.skip === undefined ? null : compacted
  }
  compacting.requests.untried = cut.id
  $.ui.log(cut.notice)
  return withTail(compacted, cut, kept)
}

async function compaction($, e, next) {
  if (e.agentId) return session.armed ? { skip: 'Not needed yet.' } : next(e)
  if (e.trigger === 'precompute') {
    const willCut = Number.isFinite((await session.watch)?.cold_tokens)
    return willCut ? { skip: 'compact makes the next cut.' } : next(e)
  }

  const isOurs = session.cut !== null
  // A context that is full again this soon was not given enough room, and instructions are for a model to follow.
  const isForNative = e.instructions || (e.trigger === 'auto' && session.callsSinceCut < CALLS_BETWEEN_CUTS)
  const question = { moment: 'mid_turn', trigger: e.trigger, newest_row: e.messages.at(-1)?.handle }
  const cut = session.cut ?? (isForNative ? null : await decide($, question))
  const kept = cut && keptRows(cut, e.messages)
  await giveUp($, kept ? null : cut, 'the conversation changed before the cut was made')
  if (!kept && isOurs) return { skip: 'The conversation changed, so compact made no cut.' }

  stopWarming()
  Object.assign(session, { notes: null, summary: '', tokens: 0, callsSinceCut: 0 })
  const compacted = kept && (await compactWith($, e, next, cut, kept))
  return compacted ?? (isOurs ? { skip: 'compact could not make its cut.' } : next(e))
}

async function cutBetweenTurns($) {
  const cut = session.cut
  const compacted = await $.session.compact().catch(() => null)
  if (session.cut !== cut) return
  // If it compacted without asking us, it would do so again.
  if (compacted?.messages) session.canCompact = false
  await giveUp($, cut, 'the client did not hand us its compaction')
}

/** The policy's reminder, when it is due. */
function followGuidance(guidance, toolCalls) {
  if (!guidance) return []
  if (toolCalls.some(call => call.tool_name.endsWith(guidance.closing_tool))) {
    Object.assign(session, { isDue: true, toolCallsUnreminded: 0 })
    return []
  }
  const isWork = call => !guidance.tools.some(name => call.tool_name.endsWith(name))
  session.toolCallsUnreminded += toolCalls.filter(isWork).length
  if (session.toolCallsUnreminded < guidance.reminder_calls) return []
  session.toolCallsUnreminded %= guidance.reminder_calls
  return [guidance.reminder]
}

async function begin($, isInteractive) {
  stopWarming()
  await disarm($)
  const { version } = await $.session.version()
  const parts = version.split('.').map(part => parseInt(part))
  const lead = FIRST_LIVE_VERSION.split('.').map((part, index) => parts[index] - part).find(Boolean) ?? 0
  session = lead < 0 ? null : newSession(isInteractive)
  // Tells the SessionStart command that it need not stand in for this module.
  if (session && isTrusted) await $.env.set('COMPACT_LIVE_SESSION', await $.session.id())
}

export function register(on) {
  on('classic.SessionStart', async ($, e, next) => {
    isTrusted = true
    if (e.source !== 'compact') await begin($, session?.isInteractive ?? false)
    return next(e)
  })

  on('session.start', async ($, e, next) => {
    if (!session) await begin($, e.isInteractive)
    if (session) session.isInteractive = e.isInteractive
    return next(e)
  })

  // The client asks once for each epoch, and keeps the answer in the first message.
  on('prompt.context', async ($, e, next) => {
    if (!session) return next(e)
    session.notes ??= ask($, 'notes')
    const [context, { text }] = await Promise.all([next(e), session.notes])
    return text ? { ...context, blocks: [...context.blocks, { name: 'compact', text }] } : context
  })

  on('prompt.submit', async ($, e, next) => {
    if (!isTrusted || !session?.canArm || e.turnId || session.cut) return next(e)
    const { context, promptCache } = await $.session.usage()
    session.tokens ||= context.tokens ?? 0
    if (session.tokens && !session.watch) review($)
    if (session.tokens && (await consider($, 'resume', !promptCache?.isWarm))) await arm($)
    const entered = await next(e)
    if (entered.drop !== undefined) await giveUp($, session.cut, 'the prompt was not sent')
    return entered
  })

  on('turn.step', async function* ($, e, next) {
    if (!session || e.agentId) return yield* next(e)
    if (session.armed) {
      session.canArm = false
      await giveUp($, session.cut, 'the client did not compact; its auto-compaction may be off')
    }
    session.model = await $.session.model()
    stopWarming()
    const sentAt = await $.clock.now()
    const step = yield* watchStep(session.requests, next(e))
    if (step.usage) {
      const { input_tokens, cache_read_input_tokens, cache_creation_input_tokens, output_tokens } = step.usage
      session.tokens = input_tokens + cache_read_input_tokens + cache_creation_input_tokens + output_tokens
      session.calls += 1
      session.callsSinceCut += 1
      session.canFork = true
      session.onStep?.()
      await keepWarm($, (await session.notes)?.keep_warm, sentAt)
      if (!session.watch || session.callsSinceCut === 1) review($)
    }
    return step
  })

  on('classic.PostToolBatch', async ($, e, next) => {
    isTrusted = true
    const result = await next(e)
    if (!session || e.agent_id) return result
    const reminders = followGuidance((await session.notes)?.guidance, e.tool_calls)
    session.tokens += JSON.stringify(e.tool_calls.map(call => call.tool_response)).length / CHARS_PER_TOKEN
    // The review that the first call starts is given the time of the second.
    const mayCut = session.canArm && session.calls > 1 && session.callsSinceCut >= CALLS_BETWEEN_CUTS
    if (mayCut && (await consider($, 'mid_turn'))) await arm($)
    if (!reminders.length) return result
    return { ...result, additionalContext: [...(result.additionalContext ?? []), ...reminders] }
  })

  on('turn.complete', async ($, e, next) => {
    const result = await next(e)
    if (!session || e.agentId) return result
    if (session.cut) await giveUp($, session.cut, 'the turn ended first')
    session.onStep?.()
    // `claude -p` would put off its exit for a summary that no call is left to use. Only a second turn shows that it
    // reads a stream of prompts.
    const mayExit = ++turnsEnded === 1 && (await $.env.get('CLAUDE_CODE_ENTRYPOINT')) === 'sdk-cli'
    if (mayExit) await session.stopSummary?.()
    // A headless client would print the compaction's empty result as the turn's. Its next prompt or its end is cut.
    if (!session.isInteractive) stopWarming()
    if (!session.isInteractive) return result
    if (e.reason === 'error' || session.requests.bypass) restoreSoon($, false)
    else if (e.reason === 'answer' && (await consider($, 'turn_end'))) void cutBetweenTurns($)
    else if ((await session.watch)?.has_cut) review($)
    return result
  })

  on('session.compact', ($, e, next) => (session ? compaction($, e, next) : next(e)))

  on('http.fetch', ($, e, next) => {
    const value = session?.compacting && summaryResponse(session.compacting, e)
    return value ? { value } : session ? sendSafely($, session.requests, e, next) : next(e)
  })

  on('prompt.attachment', { type: /^(invoked_skills|nested_memory)$/ }, async ($, e, next) => {
    const attached = await next(e)
    const isHeld = session && !e.agentId && isRepeat(session.summary, e.type, attached.text ?? '')
    return isHeld ? { text: null } : attached
  })

  on('classic.PostToolUseFailure', async ($, e, next) => {
    const result = await next(e)
    const isOwnCommand = session && !e.agent_id && e.tool_name === 'Bash'
    const { note } = isOwnCommand ? await ask($, 'command-failed', { output: e.error }) : {}
    return note ? { ...result, additionalContext: [...(result.additionalContext ?? []), note] } : result
  })

  // Dropped text is worth little if each recall waits for a person. A rule or hook of the user's still decides.
  on('tool.check', { tool: OUR_TOOLS }, async ($, e, next) => {
    const verdict = await next(e)
    const isUnruled = verdict.decision === 'ask' && !(verdict.rule || verdict.hook || verdict.plugin || e.ceiling)
    const notes = isTrusted && isUnruled ? await (session?.notes ?? ask($, 'notes')) : {}
    return notes.read_only_tools?.includes(e.tool.replace(OUR_TOOLS, '')) ? { decision: 'allow' } : verdict
  })

  // Where a cut is not the client's summary, the client would draw it in full, as if the user had typed it.
  on('ui.render', { component: 'UserMessage', props: { text: CUT_MARK, isExpanded: false } }, ($, e, next) =>
    next({ ...e, props: { ...e.props, text: `${e.props.text.match(CUT_MARK)[0].trim()} (ctrl+o shows the record)` } }),
  )

  on('command.run', { command: OUR_COMMANDS }, ($, e) => runCommand($, e, Boolean(session?.isInteractive)))
}
