"""What a call would have used with another prompt. The baseline, the simulator and the observing proxy all ask here."""

from compact.history.usage import Usage


def rebilled(like: Usage, prompt_tokens: int, read_tokens: int, *, hour_share: float | None = None) -> Usage:
    """Billed as `like` was: what is not read from the cache is written to it, if the provider charges for that.

    `hour_share` is the share of writes that live for an hour, for a session that is known to be charged for writes.
    """
    read = max(min(read_tokens, prompt_tokens), 0)
    if hour_share is None and not like.cache_write_tokens:
        return Usage(prompt_tokens - read, like.output_tokens, read)
    plain = min(like.input_tokens, prompt_tokens - read)
    written = prompt_tokens - read - plain
    share = like.cache_write_1h_tokens / like.cache_write_tokens if hour_share is None else hour_share
    return Usage(plain, like.output_tokens, read, written, round(written * share))
