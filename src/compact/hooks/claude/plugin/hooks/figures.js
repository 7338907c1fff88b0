// What the client knows after a call and leaves out of its transcript: the plan's limits, and why the cache missed.
let toldLimits = '[]'
let promptTokens = 0

/** What to tell Python, or null. Each telling starts a process, so a limit is news only at a new whole percent. */
export function newFigures({ rateLimits = [], promptCache }, used) {
  const limits = JSON.stringify(rateLimits.map(limit => [limit.kind, Math.floor(limit.percentUsed)]))
  const causes = used.cache_read_input_tokens * 2 < promptTokens ? promptCache?.lastMissCauses : undefined
  const isNews = limits !== toldLimits || causes !== undefined
  toldLimits = limits
  promptTokens = used.input_tokens + used.cache_read_input_tokens + used.cache_creation_input_tokens
  return isNews ? { rate_limits: rateLimits, miss_causes: causes } : null
}
