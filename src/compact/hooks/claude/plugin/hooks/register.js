// Tells Python when a cut could be made, and carries out its answer. A hook that throws is skipped by the client.
import { OUR_COMMANDS, runCommand } from './commands.js'
import { newFigures } from './figures.js'
import { ask } from './link.js'
import { afterStep, afterTools, beforeStep, compaction, consider, giveUp, newLoop, ownResponse, review } from './loops.js'
import { sendSafely, watchStep } from './refusals.js'
import { endLoop, senderOf, startedLoop, subagentLoop } from './subagents.js'
import { isRepeat } from './summary.js'
import { arm, disarm } from './threshold.js'
import { restoreSoon } from './undo.js'
import { keepWarm, stopWarming } from './warming.js'

// Earlier clients take a plugin's compaction, but lose it at the next resume.
const FIRST_LIVE_VERSION = '2.1.347'
const CUT_MARK = /\n\[compact cut [0-9a-f]{12}\]$/
const OUR_TOOLS = /^mcp__plugin_compact_compact__/

/** The main conversation's loop. Null on a client that is too old. */
let session = null
let turnsEnded = 0
/**
 * Whether a hook has run that an organisation's guard withholds along with `session.compact`. Until then we start no
 * compaction, since the client would answer it with its own, paid summary.
 */
let isTrusted = false

const loopOf = agentId => (agentId ? subagentLoop(agentId) : session)

async function cutBetweenTurns($) {
  const cut = session.cut
  const compacted = await $.session.compact().catch(() => null)
  if (session.cut !== cut) return
  // If it compacted without asking us, it would do so again.
  if (compacted?.messages) session.canCompact = false
  await giveUp($, session, cut, 'the client did not hand us its compaction')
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
  await disarm($, session)
  if (session) session.isOver = true
  const { version } = await $.session.version()
  const parts = version.split('.').map(part => parseInt(part))
  const lead = FIRST_LIVE_VERSION.split('.').map((part, index) => parts[index] - part).find(Boolean) ?? 0
  session = lead < 0 ? null : { ...newLoop(), isInteractive }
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
    if (session.tokens && !session.watch) review($, session)
    if (session.tokens && (await consider($, session, 'resume', !promptCache?.isWarm))) await arm($, session)
    const entered = await next(e)
    if (entered.drop !== undefined) await giveUp($, session, session.cut, 'the prompt was not sent')
    return entered
  })

  on('turn.step', async function* ($, e, next) {
    const loop = e.agentId && session ? await startedLoop($, e.agentId, session.notes) : session
    if (!loop) return yield* next(e)
    await beforeStep($, loop, e.agentId ? e.model : await $.session.model())
    if (!e.agentId) stopWarming()
    const sentAt = await $.clock.now()
    const step = yield* watchStep(loop.requests, next(e))
    if (step.usage) afterStep($, loop, step.usage)
    if (step.usage && !e.agentId) await keepWarm($, (await session.notes)?.keep_warm, sentAt)
    const figures = step.usage && !e.agentId && newFigures(await $.session.usage(), step.usage)
    if (figures) void ask($, 'usage', figures)
    return step
  })

  on('classic.PostToolBatch', async ($, e, next) => {
    isTrusted = true
    const result = await next(e)
    const loop = loopOf(e.agent_id)
    if (!loop) return result
    const reminders = e.agent_id ? [] : followGuidance((await session.notes)?.guidance, e.tool_calls)
    await afterTools($, loop, e.tool_calls)
    if (!reminders.length) return result
    return { ...result, additionalContext: [...(result.additionalContext ?? []), ...reminders] }
  })

  on('turn.complete', async ($, e, next) => {
    const result = await next(e)
    if (e.agentId) await endLoop($, e.agentId)
    if (!session || e.agentId) return result
    session.isAwaitingAnswer = false
    if (session.cut) await giveUp($, session, session.cut, 'the turn ended first')
    session.onStep?.()
    // `claude -p` would put off its exit for a summary that no call is left to use. Only a second turn shows that it
    // reads a stream of prompts.
    const mayExit = ++turnsEnded === 1 && (await $.env.get('CLAUDE_CODE_ENTRYPOINT')) === 'sdk-cli'
    if (mayExit) await session.stopSummary?.()
    // A headless client would print the compaction's empty result as the turn's. Its next prompt or its end is cut.
    if (!session.isInteractive) stopWarming()
    if (!session.isInteractive) return result
    if (e.reason === 'error' || session.requests.bypass) restoreSoon($, false)
    else if (isTrusted && e.reason === 'answer' && (await consider($, session, 'turn_end'))) void cutBetweenTurns($)
    else if ((await session.watch)?.has_cut) review($, session)
    return result
  })

  on('session.compact', ($, e, next) => (session ? compaction($, loopOf(e.agentId), e, next) : next(e)))

  on('http.fetch', ($, e, next) => {
    const value = ownResponse(e)
    return value ? { value } : session ? sendSafely($, senderOf(e) ?? session, e, next) : next(e)
  })

  on('prompt.attachment', { type: /^(invoked_skills|nested_memory)$/ }, async ($, e, next) => {
    const attached = await next(e)
    const isHeld = isRepeat(loopOf(e.agentId)?.summary ?? '', e.type, attached.text ?? '')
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
