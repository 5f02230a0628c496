"""Colours, line styles, markers and hatches."""

from dataclasses import dataclass
from typing import Any

from matplotlib.typing import LineStyleType

# Keyword arguments of a Matplotlib artist.
type ArtistProperties = dict[str, Any]

# The Okabe-Ito palette, ordered so that consecutive colours also differ in lightness.
_COLORS = ("#0072B2", "#E69F00", "#000000", "#56B4E9", "#009E73", "#CC79A7", "#D55E00")
_LINE_STYLES: tuple[LineStyleType, ...] = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
_MARKERS = ("o", "s", "^", "D", "v", "P")
_HATCHES = ("", "////", "....", "xxxx", "\\\\\\\\", "----")
ALERT_COLOR, GRAY = "#D55E00", "0.4"
REFERENCE_LINE: ArtistProperties = {"color": GRAY, "linewidth": 0.8, "zorder": 1}
# Required for any text that contains a user's names, which may be invalid TeX.
LITERAL_TEXT: ArtistProperties = {"parse_math": False, "usetex": False}


@dataclass(frozen=True)
class SeriesStyle:
    """The artist properties of series ``index``, distinguishable in colour and in greyscale."""

    index: int

    @property
    def color(self) -> str:
        return _COLORS[self.index % len(_COLORS)]

    @property
    def marker(self) -> str:
        return _MARKERS[self.index % len(_MARKERS)]

    @property
    def line(self) -> ArtistProperties:
        return {"color": self.color, "linestyle": _LINE_STYLES[self.index % len(_LINE_STYLES)]}

    @property
    def point(self) -> ArtistProperties:
        return {"color": self.color, "marker": self.marker, "linestyle": "none"}

    @property
    def area(self) -> ArtistProperties:
        hatch = _HATCHES[self.index % len(_HATCHES)]
        return {"facecolor": (self.color, 0.4), "edgecolor": "0.15", "hatch": hatch}

    @property
    def band(self) -> ArtistProperties:
        return {"color": self.color, "alpha": 0.2, "linewidth": 0}


# The legend key of an interval that is drawn in the colour of each series.
NEUTRAL_BAND = SeriesStyle(_COLORS.index("#000000")).band
