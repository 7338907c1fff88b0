"""Tells what a person typed from what pi wrote. Its sessions give the latter roles of their own; requests do not."""

from compact.history.speech import Speech

SPEECH = Speech(
    # A skill's text and the files named with @. Greedy, because the text inside may imitate the closing tag.
    frames=(r'(?:<skill name=".*</skill>|<file name=".*</file>)\n*',),
    notices=(
        r"(?:The conversation history before this point was compacted into the following summary"
        r"|The following is a summary of a branch that this conversation came back from):\n\n<summary>.*</summary>",
        r"Ran `[^\n]*`\n(?:```\n.*\n```|\(no output\))"
        r"(?:\n\n(?:\(command cancelled\)|Command exited with code -?\d+|\[Output truncated\. [^\n]*))*\Z",
    ),
    carriers=(r"Attached image\(s\) from tool result:\Z",),
)
