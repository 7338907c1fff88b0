"""People remember in plain words what an agent wrote in those of the trade. A question also looks for these."""

from collections.abc import Iterator

from compact.wiki.words import stem

_TRADE_WORDS = """
folder: directory dir | setting: config configuration | preference: config | option: flag | switch: flag toggle
variable: env | database: db sql sqlite | table: schema | query: sql | terminal: tui cli | console: terminal
command line: cli | web page: html | page: html | website: site html | style: css | look: css ui | screen: ui tui
colour: color theme | color: theme | picture: image | icon: favicon svg | window: modal dialog pane
popup: modal dialog
helper: agent subagent | assistant: agent | worker: agent | ai: llm agent | model: llm | instruction: prompt
conversation: session transcript | chat: session | reply: response message | answer: response | usage: token
release: version | number: version count | upgrade: bump version | library: package dependency | plugin: extension
package: dependency | start: run dev | launch: run start | locally: localhost dev | server: api backend
login: auth | sign in: auth login | password: credential | permission: auth | address: url | link: url href
broke: fail error | broken: fail error | crash: panic exception error | wrong: bug incorrect | complain: error warning
problem: issue bug | stuck: hang timeout | freeze: hang | slow: timeout performance | speed: performance
random: flaky | sometimes: flaky intermittent | unreliable: flaky | twice: duplicate double | same: duplicate
undo: revert | back out: revert | go back: revert | drop: remove | rid: remove delete | clean: cleanup remove
redo: rewrite | scratch: rewrite | restructure: refactor | split: extract refactor | combine: merge consolidate
rename: move | save: write persist | remember: cache | store: cache persist | rebuild: regenerate | total: aggregate sum
upload: push | download: fetch | copy: clone sync | mirror: sync | pull request: pr | ticket: issue | checkout: worktree
check: lint validate | checker: lint typecheck | cover: coverage | fake: mock stub | pipeline: ci workflow
automatic: auto | parallel: concurrent concurrency | parallelism: concurrency worker | limit: max cap | size: bytes
wait: timeout delay | notice: detect | watch: poll | archive: zip tar | write down: doc | note: doc memo | guide: readme
"""
_BY_STEMS = {
    tuple(map(stem, plain.split())): trade.split()
    for plain, _, trade in (entry.partition(":") for entry in _TRADE_WORDS.strip().replace("\n", "|").split("|"))
}


def trade_words(words: list[str]) -> Iterator[str]:
    stems = [stem(word) for word in words]
    for start in range(len(stems)):
        for length in (1, 2):
            yield from _BY_STEMS.get(tuple(stems[start : start + length]), ())
