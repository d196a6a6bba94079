from tests.platforms import WINDOWS

collect_ignore_glob = [] if WINDOWS else ["test_*.py"]  # elsewhere they run with --wine
