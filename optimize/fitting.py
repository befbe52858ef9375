"""Fits the router's model to a task's experience: one small Gaussian process a tool."""

import struct

from aionis.memory.records.model import Model, ToolModel
from aionis.optimize.experience import Experience
from aionis.router.attention import NOISE, TOOL_VARIANCE


def fit(experience: Experience, ignored_keys: frozenset[str] = frozenset()) -> Model:
    """The model for `experience`, which is left unchanged. Context keys in `ignored_keys` play no part."""
    tracks = {tool: experience.tools[tool].prototypes for tool in sorted(experience.tools)}
    members = [member for prototypes in tracks.values() for member in prototypes.values()]
    prior = (sum(m.count * m.reward for m in members) + 0.5) / (sum(m.count for m in members) + 1)
    if len({situation for prototypes in tracks.values() for situation in prototypes}) > 1:
        from aionis.optimize.regression import regress  # Imports numpy.

        return regress(experience, ignored_keys, prior)
    # One situation: there is nothing to compare, and each tool has a single prototype.
    tools = {}
    for row, (tool, member) in enumerate(zip(tracks, members, strict=True)):
        trust = member.count / (member.count + NOISE / TOOL_VARIANCE)
        tools[tool] = ToolModel(round(prior + trust * (member.reward - prior), 6), member.count, row, row + 1)
    return Model(
        prior=round(prior, 6),
        tools=tools,
        event_ids="\n".join(member.event_id for member in members),
        counts=struct.pack(f"<{len(members)}f", *(member.count for member in members)),
        rewards=struct.pack(f"<{len(members)}f", *(member.reward for member in members)),
        weights=bytes(4 * len(members)),
    )
