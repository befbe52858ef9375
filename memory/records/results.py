"""What the commands of the main loop return. Their fields are the `--json` keys."""

from msgspec import Struct

from aionis.memory.records.decisions import GuardrailDecision, Notice, Ranked, SnapshotRef
from aionis.memory.records.errors import NoCandidateError
from aionis.memory.records.events import PolicyChange, Verdict


class Initialized(Struct):
    store: str
    config: str
    created_config: bool


class Suggestion(Struct, kw_only=True):
    """A dry run has no `decision_id`, and a blocked call has no `selected_tool`."""

    decision_id: str | None
    task: str
    selected_tool: str | None
    propensity: float | None
    guardrail_decision: GuardrailDecision
    reason_code: str
    ranking: list[Ranked]
    excluded: list[Notice]
    warnings: list[Notice]
    fallback: str | None
    snapshot: SnapshotRef


class BlockedError(NoCandidateError):
    """Carries the blocked decision, which says why each candidate was left out."""

    def __init__(self, suggestion: Suggestion) -> None:
        reasons = "; ".join(f"{notice.tool}: {notice.reason}" for notice in suggestion.excluded[:5])
        super().__init__(
            f"no candidate is allowed for {suggestion.task} ({reasons}); lift a limit or add a candidate"
        )
        self.suggestion = suggestion


class Learning(Struct, kw_only=True):
    """`snapshot` names the new snapshot of each task that the step wrote."""

    events: int
    snapshot: dict[str, SnapshotRef]
    changes: list[PolicyChange]


class Attempt(Struct, kw_only=True):
    decision_id: str
    event_id: str | None = None
    tool: str
    outcome: Verdict
    reward: float | None = None
    cost: float | None = None
    exit_status: int
    duration: float
    step: str | None = None
    error: str | None = None


class Rejected(Struct):
    file: str
    line: int
    reason: str


class Imported(Struct, kw_only=True):
    """`rejected` lists the first of the `rejected_count` bad rows. `govern undo` takes an import id."""

    imported: int = 0
    duplicates: int = 0
    forgotten: int = 0
    without_outcome: int = 0
    unmatched_labels: int = 0
    ignored_columns: list[str] = []
    skipped: int = 0
    rejected_count: int = 0
    rejected: list[Rejected] = []
    import_ids: list[str] = []
    tasks: list[str] = []
    dry_run: bool = False
    changes: list[PolicyChange] = []


class Exported(Struct, kw_only=True):
    exported: int
    output: str | None
    kept_private: int = 0


class Synced(Struct, kw_only=True):
    """`pushed`, `pulled` and `kept_private` count events; the rest count segments."""

    remote: str
    pushed: int
    pulled: int
    downloaded: int
    compacted: int
    purged: int
    kept_private: int = 0
    remote_was_empty: bool = False
    changes: list[PolicyChange]


class Forgotten(Struct, kw_only=True):
    """`matched` events, by kind and task. Until the call is confirmed, none is `forgotten`."""

    forgotten: int
    matched: int
    kinds: dict[str, int]
    tasks: list[str]
    kept_acts: int


class Problem(Struct, kw_only=True):
    kind: str
    where: str
    message: str
    repaired: bool = False


class Checkup(Struct, kw_only=True):
    """`ok` means that no problem is left."""

    ok: bool
    store: str
    events: int
    problems: list[Problem]
