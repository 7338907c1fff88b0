"""Colours. In the chart, primary is cached, warning is paid afresh, and accent is a cut."""

from textual.theme import Theme

DARK = Theme(
    name="dark",
    dark=True,
    primary="#5b9dd9",
    secondary="#56c2c0",
    accent="#c792ea",
    success="#7fcf8a",
    warning="#e8b45c",
    error="#ef7b7b",
    foreground="#d9dee8",
    background="#14171f",
    surface="#1b1f2a",
    panel="#242a38",
    variables={"footer-key-foreground": "#5b9dd9", "input-selection-background": "#5b9dd9 35%"},
)
LIGHT = Theme(
    name="light",
    dark=False,
    primary="#2f74b5",
    secondary="#13807e",
    accent="#8a43b8",
    success="#22793a",
    warning="#b8700a",
    error="#bf3030",
    foreground="#232833",
    background="#fbfbf9",
    surface="#f1f1ee",
    panel="#e4e6ea",
    variables={"footer-key-foreground": "#2f74b5", "input-selection-background": "#2f74b5 35%"},
)
WITHOUT_COLOUR = "ansi-dark"
"""Textual's own. With it, NO_COLOR gives the terminal's default colours rather than greys."""
