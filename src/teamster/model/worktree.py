"""What callers see of a session's worktree."""

from pathlib import Path

from teamster.model.dataclass import dataclass


@dataclass(frozen=True, slots=True)
class Worktree:
    """Where a session with `worktree=True` works and, once `aclose` has returned, what it left."""

    path: Path
    """The top of the worktree, which is removed at the close. `info.cwd` is this folder or one inside it."""
    repository: str
    """The git folder that has `branch`. For a URL it is teamster's own clone."""
    branch: str | None = None
    """The branch with the session's commit. None if nothing has ever changed, or if `cwd` is in no repository."""
    diff: str | None = ""
    """That commit's changes, for `git apply` at the top of the project. None if that would be over 32 MiB."""
    kept_folder: str | None = None
    """The worktree, if it had to stay since it holds work that is not in the commit."""
    commit: str | None = None
    """The id in `repository` of the commit that has `diff`, also for a copied folder. None if `diff` is empty."""
