// The client's own compaction restores its state: mode, folder, tools, skills, rules. So a cut is made as one of those,
// and the request for the summary is answered here, with the cut's text. It never reaches the provider.

const NO_USAGE = { input_tokens: 0, output_tokens: 0 }

/** Passed to the client as the instructions for the summary, by which its request is known. */
export const signOf = cut => `compact answers this request itself (${cut.id}).`

/** The response to a model request, or null if that is not the one for this cut's summary. */
export function summaryResponse(cut, { url, init }) {
  if (typeof init?.body !== 'string' || !init.body.includes(signOf(cut))) return null
  const { model = '', stream } = JSON.parse(init.body)
  const text = `<summary>${cut.summary}</summary>`
  const message = { id: `msg_${cut.id}`, type: 'message', role: 'assistant', model, usage: NO_USAGE }
  const response = (type, body) => ({ status: 200, ok: true, headers: { 'content-type': type }, text: body })
  // Bedrock's stream is binary. Given an empty one, the client asks again without streaming.
  if (url.includes('/invoke-with-response-stream')) return response('application/vnd.amazon.eventstream', '')
  if (!stream) {
    const whole = { ...message, content: [{ type: 'text', text }], stop_reason: 'end_turn' }
    return response('application/json', JSON.stringify(whole))
  }
  const events = Object.entries({
    message_start: { message: { ...message, content: [] } },
    content_block_start: { index: 0, content_block: { type: 'text', text: '' } },
    content_block_delta: { index: 0, delta: { type: 'text_delta', text } },
    content_block_stop: { index: 0 },
    message_delta: { delta: { stop_reason: 'end_turn' }, usage: NO_USAGE },
    message_stop: {},
  })
  const lines = events.map(([type, data]) => `event: ${type}\ndata: ${JSON.stringify({ type, ...data })}\n\n`)
  return response('text/event-stream', lines.join(''))
}

/** The rows that stay, or null if the client's rows are no longer those that the cut was decided on. */
export function keptRows(cut, rows) {
  const at = handle => rows.findIndex(row => row.handle === handle)
  if ([cut.first_kept_row, cut.newest_row, ...cut.image_rows].some(row => at(row) < 0)) return null
  if (rows.slice(at(cut.newest_row) + 1).some(row => row.role === 'assistant')) return null
  const tail = rows.slice(at(cut.first_kept_row)).filter(row => !cut.thinking_rows.includes(row.handle))
  return [...cut.image_rows.map(handle => rows[at(handle)]), ...tail]
}

/**
 * The client's compaction, with our tail. The client keeps its own tail, the newest step, under the same ids, and the
 * user's checkpoints with it. It copies the rows of any other list, so its list is changed only if it must be.
 */
export function withTail(compacted, cut, kept) {
  const [summary, ...tail] = compacted.messages
  const isWhole = summary.text.includes(`\nSummary:\n${cut.summary}\n`)
  const handles = rows => rows.map(row => row.handle).join()
  if (isWhole && handles(tail) === handles(kept)) return compacted
  const first = isWhole ? summary : { role: 'user', text: cut.summary, toolUses: [] }
  return { ...compacted, messages: [first, ...kept] }
}

/** Whether the cut already holds every line of the skills or the CLAUDE.md that the client is about to send again. */
export function isRepeat(summary, type, attached) {
  const texts = type === 'invoked_skills' ? attached.split(/^(?:---\n\n)?### Skill: .*\nPath: .*\n/m).slice(1) : [attached]
  const isHeld = line => summary.includes(line.trim()) || line.startsWith('[... skill content truncated')
  return Boolean(summary) && texts.length > 0 && texts.every(text => text.split('\n').every(isHeld))
}
