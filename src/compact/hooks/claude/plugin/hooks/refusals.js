// If the provider refuses the first request with a cut, that request is sent again as it would have been without.
// A hook cannot read the error, so the second answer decides: an overflow or a fault of the account is refused again.
import { ask } from './link.js'

const REFUSING = [400, 403, 422]

const unmarked = ({ cache_control, ...block }) => block
const withoutMarks = ({ content, ...rest }) => ({ ...rest, content: content.map?.(unmarked) ?? content })
const blocksOf = message => [message?.content].flat().filter(block => !block?.type?.endsWith('thinking'))
const identity = message => JSON.stringify(blocksOf(message).map(block => block?.id ?? block?.text ?? block))
const withoutThinking = message => (isAnswer(message) && message.content.map ? { ...message, content: blocksOf(message) } : message)
const isAnswer = message => message.role === 'assistant'

export const newRequests = () => ({
  isStepping: false,
  answered: '', // The body of the last request that was answered.
  answer: '', // The gist of its answer.
  untried: '', // The id of a cut that no answered request has carried.
  summarised: '', // The body of the client's request for the summary that this cut stands in for.
  bypass: null, // Turns a request with a refused cut into one without.
})

const gist = (text, toolNames) => [text.replace(/\s/g, ''), ...toolNames].join()

function gistOf({ content }) {
  const blocks = typeof content === 'string' ? [{ text: content }] : content
  const toolNames = blocks.filter(block => block.type === 'tool_use').map(block => block.name)
  return gist(blocks.map(block => block.text ?? '').join(''), toolNames)
}

/** Passes a step on. Only its requests are the ones to remember. */
export async function* watchStep(requests, stream) {
  requests.isStepping = true
  try {
    const step = yield* stream
    if (step.usage) requests.answer = gist(step.answer, step.toolUses.map(use => use.name))
    return step
  } finally {
    requests.isStepping = false
  }
}

/** The last request before the cut, and where a later one goes on from it. Nowhere if a rewind came between. */
function sinceAnswered({ answered, answer }, messages) {
  const start = messages.findLastIndex(isAnswer)
  return [JSON.parse(answered).messages, start >= 0 && gistOf(messages[start]) === answer ? start : -1]
}

/** The same for the first call of a process. The request for a summary may leave out the newest step. */
function sinceSummarised({ summarised }, messages) {
  const earlier = JSON.parse(summarised).messages
  const last = earlier.findLastIndex(isAnswer)
  const start = messages.findLastIndex(message => identity(message) === identity(earlier[last]))
  if (start >= 0) return [earlier.slice(0, last), start]
  const asking = earlier.findLastIndex(message => message.role === 'user')
  const said = blocksOf(earlier[asking]).slice(0, -1)
  const rest = said.length ? [{ role: 'user', content: said }] : []
  return [[...earlier.slice(0, asking), ...rest], messages.findIndex(isAnswer)]
}

function bypassOf(requests, refused, keepsThinking) {
  const [{ messages }, cutId] = [JSON.parse(refused), requests.untried]
  const [marked, start] = (requests.answered ? sinceAnswered : sinceSummarised)(requests, messages)
  if (start < 0) return null
  const earlier = marked.map(withoutMarks).map(message => (keepsThinking ? message : withoutThinking(message)))
  return text => {
    const body = text.includes(`[compact cut ${cutId}]`) && JSON.parse(text)
    if (!body.messages || identity(body.messages[start]) !== identity(messages[start])) return text
    return JSON.stringify({ ...body, messages: [...earlier, ...body.messages.slice(start)] })
  }
}

export async function sendSafely($, { requests, agentId, about, model }, e, next) {
  const body = e.init?.body
  if (typeof body !== 'string' || !body.includes('"messages":[')) return next(e)
  const send = bypass => next(bypass ? { ...e, init: { ...e.init, body: bypass(body) } } : e)
  const isTurn = requests.isStepping && body.includes('"tools":[{') && e.init.headers?.['x-claude-code-agent-id'] === agentId
  const { answered, summarised, untried, bypass } = requests
  const first = await send(bypass)
  if (!isTurn || bypass) return first
  if (first.value?.ok) Object.assign(requests, { answered: body, untried: '', summarised: '' })
  if (!(answered || summarised) || !untried || !REFUSING.includes(first.value?.status)) return first

  let uncut = bypassOf(requests, body, true)
  let second = uncut && (await send(uncut))
  if (!answered && REFUSING.includes(second?.value?.status)) {
    // Thinking from an earlier process is refused if the tools have changed since.
    uncut = bypassOf(requests, body, false)
    second = await send(uncut)
  }
  if (!second?.value?.ok) return first
  Object.assign(requests, { answered: '', untried: '', summarised: '', bypass: uncut })
  await ask($, 'refused', { ...about, cut_id: untried, why: `HTTP ${first.value.status}`, model })
  return second
}
