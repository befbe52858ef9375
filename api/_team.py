"""Execution memory: records steps, compiles guides, and returns raw evidence."""

import os
import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from pathlib import Path

from aionis._deciding import Question
from aionis._inspecting import ranked_without_exploring, tasks_with_steps, team_memory
from aionis._workspace import Workspace, warn
from aionis.memory.log import Draft
from aionis.memory.records import limits
from aionis.memory.records.clippings import Reader
from aionis.memory.records.errors import InputError, StoreError
from aionis.memory.records.events import Event, EvidenceRef, Step
from aionis.memory.records.guides import Evidence, EvidenceSource, Guide, Observation, Rehydration
from aionis.memory.records.values import clean_name, did_you_mean, quoted
from aionis.router.contracts import Contracts
from aionis.router.guides import GuideRequest, compile_guide
from aionis.router.relevance import Scorer, lexical_scores, related_tasks

_LOOKS_LIKE_PATH = re.compile(
    r"[\w.~-]*/[\w./-]*[^\W\d][\w./-]*|\S+\.[A-Za-z]\w{0,7}|[\w ./-]+\.(?:txt|log|out)"
)


def _read_evidence(source: EvidenceSource) -> tuple[str, bytes]:
    """Text that names a file means the file. A mistyped path must not be stored as if it were evidence."""
    if isinstance(source, tuple):
        return source
    if isinstance(source, bytes):
        return "evidence", source
    if (
        isinstance(source, str)
        and source != "-"
        and not os.path.exists(source)
        and not _LOOKS_LIKE_PATH.fullmatch(source)
    ):
        return "evidence", source.encode(errors="backslashreplace")
    try:
        with open(0 if source == "-" else source, "rb", closefd=source != "-") as file:
            return "stdin" if source == "-" else Path(source).name, file.read(limits.MAX_EVIDENCE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the evidence {source}: {error.strerror}") from None


def _evidence_of(sources: Sequence[EvidenceSource]) -> list[tuple[str, bytes]]:
    if len(sources) > limits.MAX_LIST_ITEMS:
        raise InputError(
            f"{len(sources)} pieces of evidence are too many; the limit is {limits.MAX_LIST_ITEMS}"
        )
    pieces, size = [], 0
    for name, data in map(_read_evidence, sources):
        if (size := size + len(data)) > limits.MAX_EVIDENCE_BYTES:
            raise InputError(
                f"a step's evidence may total {limits.MAX_EVIDENCE_BYTES // 2**20} MB; give an excerpt"
            )
        pieces.append((clean_name(name, "the name of evidence"), data))
    return pieces


def _find_step(workspace: Workspace, prefix: str, reader: Reader) -> Event:
    from aionis.memory.lookup import find_event

    return workspace.query(lambda index: find_event(index, prefix, "step", ["step"], reader))


def observe(workspace: Workspace, task: str, step: Step, sources: Sequence[EvidenceSource]) -> Observation:
    from aionis.memory.evidence import store_evidence

    if step.about is not None:
        subject = _find_step(workspace, step.about, Reader(step.agent, step.team))
        if subject.task != task:
            raise InputError(f"{subject.id[:8]} is a step of the task {quoted(subject.task)}; use that task")
        earlier = subject.read(Step)
        step.about = subject.id if earlier.handoff else earlier.about or subject.id
        # Not the subject's own title, which may be for fewer eyes than this step.
        step.title = step.title or f"about {step.about[:8]}"
    if not step.title:
        raise InputError("a step needs a --title or a --summary")
    pieces = _evidence_of(sources)
    workspace.create()
    with workspace.guarded():
        step.evidence = [store_evidence(workspace.layout, name, data) for name, data in pieces]
    event = workspace.append([Draft(task, step, step.agent)])[0]
    try:
        workspace.learn(outcomes=False)
    except StoreError as error:
        warn(f"the step is stored, but guides have it only after `aionis learn`: {error}")
    return Observation(memory_id=event.id, task=task, lane=step.lane, evidence=step.evidence)


def latest_tasks_with_steps(workspace: Workspace, reader: Reader, count: int) -> list[str]:
    def last_change(task: str) -> float:
        paths = (workspace.layout.clipping_of(task, audience) for audience in reader.audiences)
        return max((path.stat().st_mtime for path in paths if path.exists()), default=0.0)

    return sorted(tasks_with_steps(workspace, reader), key=last_change, reverse=True)[:count]


def _scorer(workspace: Workspace, semantic: bool) -> Scorer:
    config = workspace.config
    if not semantic and not config.semantic:
        return lexical_scores
    from aionis.router.embeddings import DEFAULT_MODEL, semantic_scorer

    return semantic_scorer(config.semantic_model or DEFAULT_MODEL)


def guide(
    workspace: Workspace, asked: Question, request: GuideRequest, reader: Reader, semantic: bool
) -> Guide:
    team = team_memory(workspace, asked.task, reader)
    snapshot, _, ranked = ranked_without_exploring(workspace, asked, team)
    contracts, work = Contracts(workspace.layout, snapshot, team), list(team.work)
    surface = contracts.surface(ranked)
    if request.text or not work:
        others = tasks_with_steps(workspace, reader)
        related: Iterable[str] = related_tasks(asked.task, others)
        work += [judged for task in related for judged in team_memory(workspace, task, reader).work]
        if not work and not snapshot.ref.events and (hint := did_you_mean(asked.task, others)):
            warn(f"nothing is known of the task {quoted(asked.task)}{hint}")
    lines, scorer = contracts.prompt_lines(surface), _scorer(workspace, semantic)
    return compile_guide(
        request, work, list(team.workflows), surface.policy_contract, lines, scorer, team.evicted
    )


def rehydrate(workspace: Workspace, prefix: str, reader: Reader, max_bytes: int) -> Rehydration:
    event = _find_step(workspace, prefix, reader)
    step, pieces = event.read(Step), []
    for reference in step.evidence:
        pieces.append(_rehydrated(workspace, reference, max_bytes))
        max_bytes = max(max_bytes - reference.size, 0)
    return Rehydration(memory_id=event.id, task=event.task or "", time=event.time, step=step, evidence=pieces)


def _rehydrated(workspace: Workspace, reference: EvidenceRef, max_bytes: int) -> Evidence:
    from aionis.memory.evidence import load_evidence

    with workspace.guarded():
        data = load_evidence(workspace.layout, reference)
    if data is None:
        raise StoreError(f"the evidence {quoted(reference.name)} is missing or damaged; run `aionis doctor`")
    evidence = Evidence(
        name=reference.name,
        sha256=reference.sha256,
        size=reference.size,
        encoding="utf-8",
        content="",
        truncated=len(data) > max_bytes,
    )
    try:
        # Only a character that the cut split is dropped.
        evidence.content = data.decode().encode()[:max_bytes].decode(errors="ignore")
    except UnicodeDecodeError:
        evidence.encoding, evidence.content = "base64", b64encode(data[:max_bytes]).decode()
    return evidence
