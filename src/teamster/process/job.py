"""A Windows Job Object. The system ends the job's processes when its last handle closes, as when the host dies."""

import sys

if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    from teamster.process.family import Family
    from teamster.process.table import Process, living, start_time

    _PROCESS_ID_LIST, _EXTENDED_LIMIT_INFORMATION = 3, 9
    _MAX_LISTED = 4096
    _KILL_ON_JOB_CLOSE = 0x2000
    _SET_QUOTA_AND_TERMINATE = 0x0101

    class _BasicLimits(ctypes.Structure):
        _fields_ = (
            ("user_time_limits", ctypes.c_int64 * 2),
            ("flags", wintypes.DWORD),
            ("working_set_sizes", ctypes.c_size_t * 2),
            ("active_process_limit", wintypes.DWORD),
            ("affinity", ctypes.c_size_t),
            ("priority_and_scheduling_class", wintypes.DWORD * 2),
        )

    class _ExtendedLimits(ctypes.Structure):
        _fields_ = (("basic", _BasicLimits), ("io_counters", ctypes.c_uint64 * 6), ("memory", ctypes.c_size_t * 4))

    class _ProcessIds(ctypes.Structure):
        _fields_ = (("assigned", wintypes.DWORD), ("listed", wintypes.DWORD), ("ids", ctypes.c_size_t * _MAX_LISTED))

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE

    def _checked(result: int | None) -> int:
        if not result:
            raise ctypes.WinError(ctypes.get_last_error())
        return result

    class Job:
        def __init__(self) -> None:
            self._handle = wintypes.HANDLE(_checked(_kernel.CreateJobObjectW(None, None)))
            limits = _ExtendedLimits(basic=_BasicLimits(flags=_KILL_ON_JOB_CLOSE))
            _checked(
                _kernel.SetInformationJobObject(
                    self._handle, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
                )
            )

        def add(self, pid: int) -> None:
            process = wintypes.HANDLE(_checked(_kernel.OpenProcess(_SET_QUOTA_AND_TERMINATE, False, pid)))
            try:
                _checked(_kernel.AssignProcessToJobObject(self._handle, process))
            finally:
                _kernel.CloseHandle(process)

        def close(self) -> None:
            handle, self._handle = self._handle, wintypes.HANDLE(-1)
            _kernel.CloseHandle(handle)

        def pids(self) -> set[int]:
            """Empty once the job is closed."""
            found = _ProcessIds()
            _kernel.QueryInformationJobObject(
                self._handle, _PROCESS_ID_LIST, ctypes.byref(found), ctypes.sizeof(found), None
            )
            return set(found.ids[: found.listed])

    class JobFamily(Family):
        """The job knows its members, so no other process is looked at, which on Windows is slow."""

        def __init__(self, mark: str, pid: int, job: Job) -> None:
            super().__init__(mark, pid, start_time(pid))
            self._job = job

        def scan(self) -> list[Process]:
            found = list(living(self._job.pids))
            pids = self._job.pids()  # again, since an id may have passed to another process
            return [process for process in found if process.pid in pids]
