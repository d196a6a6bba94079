"""Where checkpoints and backups are kept, and how they are found again after the project's folder was renamed.

Each such folder is named `KEY-RANDOM`. The key names its owner, and the `project.json` in it names its project.
"""

import logging
import os
import uuid
from contextlib import suppress
from datetime import UTC
from pathlib import Path
from typing import Any

import platformdirs

from teamster.store.file_times import birth_time
from teamster.store.files import Damaged, digest, read_json, wrap_os_errors, write_json
from teamster.store.removing import remove_folder
from teamster.store.values import StoredSession

_log = logging.getLogger("teamster")
_LABEL = "project.json"


def state_folder() -> Path:
    return platformdirs.user_state_path("teamster")


def label(folder: Path, project: Path) -> None:
    """Creates the folder, readable only by its owner, and records in it which project it serves."""
    wanted = [os.path.realpath(project), _identity(project)]
    if _read_list(folder / _LABEL) != wanted:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)
        write_json(folder / _LABEL, wanted)


def folder_for(root: Path, key: str, project: Path, *, adopt: bool = False) -> Path:
    """The folder under `root` for this key and project, or an unused name if there is none.

    With `adopt`, a folder whose project is gone matches too, since a project that moved to another disk has a new
    inode.
    """
    labels = {folder: found for folder in sorted(root.glob(f"{key}-*")) if (found := _read_list(folder / _LABEL))}
    identity, path = _identity(project), os.path.realpath(project)
    matches = [
        *(folder for folder, (_, its_identity) in labels.items() if its_identity == identity),
        *(folder for folder, (its_path, _) in labels.items() if its_path == path),
        *(folder for folder, (its_path, _) in labels.items() if adopt and not os.path.exists(str(its_path))),
    ]
    return matches[0] if matches else root / f"{key}-{uuid.uuid4().hex[:12]}"


def checkpoint_folder(root: Path | None, scope: str, session: StoredSession, project: Path) -> Path:
    """The folder for a stored session's checkpoints of this project, under `root` or else the default one."""
    key = _key(scope, session)
    if root:
        _remember_root(key, root)
    root = root or _default_root()
    folder = folder_for(root, key, project, adopt=True)
    if session.last_sequence and not folder.exists():
        for cwd in (str(project), session.cwd):
            old = root / _version_1_name(scope, session.id, cwd)
            if old.exists() and (cwd == str(project) or not os.path.exists(cwd)):
                label(old, project)
                return old.rename(folder)
    return folder


def remove_checkpoints(scope: str, session: StoredSession) -> None:
    """Deletes the checkpoints that a stored session has on this machine."""
    key = _key(scope, session)
    with wrap_os_errors(f"removing the checkpoints of session {session.id!r}"):
        for root in (_default_root(), *map(Path, _read_list(_roots_file(key)))):
            for folder in (*root.glob(f"{key}-*"), root / _version_1_name(scope, session.id, session.cwd)):
                if os.path.isdir(folder):
                    remove_folder(folder)
        if os.path.exists(_roots_file(key)):
            _roots_file(key).unlink()


def _default_root() -> Path:
    return state_folder() / "checkpoints"


def _key(scope: str, session: StoredSession) -> str:
    # The time tells apart two stores that each have a session with this id.
    return digest(scope, session.id, session.created_at.astimezone(UTC).isoformat())


def _version_1_name(scope: str, session_id: str, cwd: str) -> str:
    return digest(scope, session_id, cwd)


def _identity(project: Path) -> list[int]:
    """The inode and birth time, which survive a rename. The inode alone could be a deleted folder's, reused."""
    status = project.stat()
    return [status.st_ino, birth_time(project.resolve()) or status.st_dev]


def _read_list(file: Path) -> list[Any]:
    """The JSON list in a file. Empty if the file is missing or damaged."""
    with suppress(OSError, Damaged):
        return list(read_json(file))
    return []


def _roots_file(key: str) -> Path:
    return _default_root() / f"{key}.json"


def _remember_root(key: str, root: Path) -> None:
    """Records the folder that the `checkpoints` option named, so that `store.remove` can find the checkpoints."""
    if str(root) not in (roots := _read_list(_roots_file(key))):
        try:
            write_json(_roots_file(key), [*roots, str(root)])
        except OSError as error:  # a read-only home is one reason to name a folder
            _log.warning("store.remove will not find the checkpoints in %s: %s", root, error)
