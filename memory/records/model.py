"""What the slow loop learns from (episodes) and what it hands to the router (a model)."""

from msgspec import Struct, field

MODEL_VERSION = 1

Context = dict[str, str | float | int]


class Episode(Struct, gc=False):
    """One outcome of one tool. A hand-written prior is an episode that counts `weight` times."""

    id: str
    tool: str
    context: Context
    text: str | None
    reward: float
    cost: float | None = None
    duration: float | None = None
    weight: float = 1.0


class Scale(Struct, omit_defaults=True):
    """Turns a context's numbers into a point: one byte a key."""

    keys: list[str] = []
    knots: bytes = b""  # float32: the same number of quantiles for each key
    levels: bytes = b""  # the byte that each knot maps to


class Terms(Struct, omit_defaults=True):
    """An inverted index from labels, or from words, to the prototypes that have them."""

    postings: dict[str, bytes] = {}  # uint16 prototype numbers
    norms: bytes = b""  # float32, one a prototype


class Kernel(Struct, omit_defaults=True):
    """How much of the variance of reward each kind of likeness explains."""

    near: float = 0.0
    trend: float = 0.0
    labels: float = 0.0
    words: float = 0.0


class ToolModel(Struct):
    """A tool's level, and the range of the model's prototypes that are its own."""

    level: float
    count: float
    start: int
    stop: int


class Model(Struct, omit_defaults=True):
    """All that the router reads for one task. Byte strings are little-endian arrays, base64 in JSON."""

    prior: float = 0.5
    tools: dict[str, ToolModel] = {}
    kernel: Kernel = field(default_factory=Kernel)
    scale: Scale = field(default_factory=Scale)
    labels: Terms = field(default_factory=Terms)
    words: Terms = field(default_factory=Terms)
    # One entry a prototype:
    event_ids: str = ""  # one a line
    points: bytes = b""
    lengths: bytes = b""  # float32: squared distance of the point from the centre
    counts: bytes = b""  # float32
    rewards: bytes = b""  # float32: mean reward
    weights: bytes = b""  # float32: how far the prototype pulls the estimate
