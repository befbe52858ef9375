"""Erasure."""

import gzip
import os
import pty

import pytest

from aionis import Aionis

CANARY = "canary-7f3a"


def plant(project):
    """The canary in a decision, an outcome, a step and its evidence, all of one task, agent and run."""
    memory = project.memory
    project.feed("kept", "a", "+++", text="innocent")
    pick = memory.suggest("t", candidates="a", text=CANARY, context={"who": CANARY}, run_id="r")
    outcome = memory.feedback(decision=pick.decision_id, error=f"failed for {CANARY}", actor="w")
    memory.feedback(decision=pick.decision_id, cost=1)
    step = memory.observe("t", agent="w", team="x", run_id="r", title=CANARY, evidence=CANARY.encode())
    memory.observe(
        "t", agent="v", team="x", about=step.memory_id, summary=f"{CANARY} is wrong", outcome="failed"
    )
    memory.govern("retire", "t", "a")
    return outcome.event_id, step.memory_id


@pytest.mark.parametrize("by", ["id", "task", "agent", "run-id", "all"])
def test_afterwards_no_file_holds_the_text_and_governance_stays(project, by):
    outcome, step = plant(project)
    flags = {
        "id": ["--id", outcome[:8], "--id", step, "--team", "x"],
        "task": ["--task", "t"],
        "agent": ["--agent", "w"],
        "run-id": ["--run-id", "r"],
        "all": ["--all"],
    }[by]
    backup = project.memory.export("backup.jsonl").output
    assert project.json("forget", *flags, "--yes")["forgotten"] == (8 if by == "all" else 5)
    assert project.holds(CANARY) == []
    assert project.memory.import_(backup).imported == 0
    assert project.holds(CANARY) == []
    assert (project.states("t"), project.counts("kept")) == (
        {"a": "retired"},
        {} if by == "all" else {"a": 3},
    )
    assert project.memory.doctor().ok


def test_it_shows_what_would_go_and_needs_a_yes(project):
    plant(project)
    before = project.files()
    assert "Would erase 5 events of t" in project.cli("forget", "--task", "t", code=2).stdout
    assert project.files() == before
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"y\n")
    assert "Erased 5" in project.start("forget", "--task", "t", stdin=terminal).communicate()[0]


def test_forgetting_one_scope_leaves_the_bytes_of_another(project):
    plant(project)
    Aionis(scope="other").feedback("t", tool="a", reward=1)
    before = project.files()
    assert project.json("forget", "--all", "--yes", "--scope", "other")["forgotten"] == 1
    assert project.files() == before


def test_damaged_lines_are_erased_too(project, quietly):
    project.feed("t", "a", "++", text=CANARY)
    path = project.root / "log" / "000001.jsonl"
    path.write_bytes(path.read_bytes()[:-3])
    project.memory.doctor(repair=True)
    project.memory.forget(task="t", yes=True)
    assert project.holds(CANARY) == []


def test_evidence_that_another_step_shares_is_kept(project):
    first, second = (project.memory.observe("t", title=title, evidence=b"same").memory_id for title in "ab")
    project.memory.forget(id=first, yes=True)
    assert project.memory.rehydrate(second).evidence[0].content == "same"


def test_a_sync_purges_the_remote_and_the_peers_and_brings_nothing_back(project, elsewhere, tmp_path):
    remote, peer, offline = tmp_path / "remote", elsewhere("peer"), elsewhere("offline")

    def on_remote():
        return b"".join(gzip.decompress(path.read_bytes()) for path in remote.rglob("*.gz"))

    plant(project)
    offline.memory.import_(project.memory.export(tmp_path / "old.jsonl").output)
    for store in (project, peer):
        store.memory.sync(remote)
    assert peer.holds(CANARY) and CANARY.encode() in on_remote()
    project.memory.forget(task="t", yes=True)
    for store in (project, peer, offline, project):
        store.memory.sync(remote)
        assert store.holds(CANARY) == [] and CANARY.encode() not in on_remote()
    assert b"innocent" in on_remote()


@pytest.mark.parametrize("peer_pushes_first", [False, True])
def test_a_peers_answer_to_a_forgotten_decision_goes_too(project, elsewhere, tmp_path, peer_pushes_first):
    remote, peer = tmp_path / "remote", elsewhere("peer")
    decision = project.memory.suggest("t", candidates="a", text=CANARY).decision_id
    for store in (project, peer):
        store.memory.sync(remote)
    peer.memory.feedback(decision=decision, reward=1)
    if peer_pushes_first:
        peer.memory.sync(remote)
    project.memory.forget(id=decision, yes=True)
    for store in (project, peer):
        store.memory.sync(remote)
        assert store.holds(CANARY) == []
        assert not any(CANARY.encode() in gzip.decompress(path.read_bytes()) for path in remote.rglob("*.gz"))


def test_every_selector_narrows_and_a_persons_word_on_a_step_stays(project):
    memory = Aionis(learn="manual")
    memory.feedback("t", tool="a", key="call-1", reward=0, error="rate limit for ACME")
    memory.feedback("t", tool="a", key="call-2", reward=1)
    step = memory.observe("t", team="x", title="route", outcome="succeeded").memory_id
    memory.govern("retire", step, team="x", actor="ana")
    selectors = ({"id": "call-1"}, {"containing": "acme"}, {"task": "t", "team": "y"}, {"agent": "ana"})
    assert [memory.forget(**selector).matched for selector in selectors] == [1, 1, 0, 0]
    memory.forget(containing="acme", yes=True)
    assert (project.holds("ACME"), memory.status().persistence.backlog) == ([], 1)


def test_an_act_can_be_erased_once_it_is_undone(project):
    act = project.memory.govern("retire", "t", "a", reason=CANARY, force=True).event_id
    assert "kept while it stands" in project.refused("forget", "--id", act, "--yes")
    project.memory.govern("undo", act)
    project.memory.forget(id=act, yes=True)
    assert project.holds(CANARY) == []
