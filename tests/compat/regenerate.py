"""Rewrites fixtures/released/ with a release's own code: python -m tests.compat.regenerate COMMIT

Needs the `dev` extra, PostgreSQL's server, and the commit in git's history. Starts no agent.
presets.toml and script.json are written by hand, and the release records what it reads from them.
"""

import io
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.compat.data import RELEASED
from tests.store import cluster

ROOT = Path(__file__).parents[2]


def main(commit):
    with tempfile.TemporaryDirectory() as scratch, cluster.running() as socket_folder:
        release = Path(scratch, "release")
        with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(["git", "archive", commit], cwd=ROOT))) as archive:
            archive.extractall(release)
        conninfo = f"host={socket_folder} user=teamster dbname=postgres"
        path = os.pathsep.join(map(str, [release / "src", release / "adapters", ROOT]))
        env = {"HOME": scratch, "PATH": os.environ["PATH"], "PYTHONPATH": path}
        subprocess.run([sys.executable, "-m", "tests.compat.write", release, conninfo], env=env, check=True)
        dump = subprocess.check_output([cluster.program("pg_dump"), "--inserts", "--no-owner", conninfo], text=True)
    # Without the settings and the schema's name, the dump loads into any schema of any server.
    statements = re.findall(r"^(?:CREATE|INSERT|ALTER) .*?;$", dump, re.MULTILINE | re.DOTALL)
    (RELEASED / "postgres.sql").write_text("\n".join(statements).replace(" public.", " ") + "\n", encoding="utf-8")
    (RELEASED / "COMMIT").write_text(f"{commit}\n", encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
