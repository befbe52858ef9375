"""What a new project starts with: a commented configuration, and the prior of the built-in task."""

from importlib.resources import as_file, files
from pathlib import Path
from tempfile import TemporaryDirectory

from aionis._config import CONFIG_NAME, STORE_NAME
from aionis._deciding import DIGEST
from aionis._workspace import Workspace
from aionis.memory.records.errors import InputError
from aionis.memory.records.layout import Layout
from aionis.memory.records.results import Initialized
from aionis.memory.records.snapshots import Snapshot


def initialize(workspace: Workspace) -> Initialized:
    store, existing = workspace.layout.store, workspace.config_path
    workspace.create()
    path = existing or (store.parent if store.name == STORE_NAME else workspace.folder) / CONFIG_NAME
    if existing is None:
        try:
            path.write_bytes(files("aionis").joinpath("starter.toml").read_bytes())
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
    return Initialized(str(store), str(path), created_config=existing is None)


def starter_snapshot(workspace: Workspace, dry_run: bool) -> Snapshot:
    """The prior enters as any other does, by import. A dry run uses a store that it throws away."""
    from aionis._importing import import_files
    from aionis._sources import ImportOptions

    with TemporaryDirectory(prefix="aionis-") as scratch:
        if dry_run:
            layout = Layout(Path(scratch), workspace.layout.tenant, workspace.layout.scope)
            workspace = Workspace(layout, workspace.folder)
        with as_file(files("aionis.memory").joinpath("priors", "edge_inference.json")) as prior:
            import_files(workspace, [prior], ImportOptions(format="priors"))
        return workspace.snapshot(DIGEST)
