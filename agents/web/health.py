"""Whether a worker is alive, and whether it is fit to answer."""

import time

from gapmend.agents.status import Status


def why_stalled(status: Status, stall_seconds: float) -> str | None:
    """Both agents move every second even without input, so a quiet feed is not a stall."""
    now = time.time()
    # A worker that owns no partition of the log has nothing to process, and one that is still
    # recovering has not begun to read.
    processed_at = status.recovery_progress_at
    progress = {
        "processing": processed_at or now,
        "reading input": status.ingest_progress_at or processed_at or status.started_at,
    }
    for work, moved_at in progress.items():
        if now - moved_at > stall_seconds:
            cause = "" if status.broker_reachable else "; the broker cannot be reached"
            return f"no progress in {work} for {now - moved_at:.0f} s{cause}"
    return None


def why_not_ready(status: Status, stall_seconds: float) -> str | None:
    if not status.broker_reachable:
        return "the broker cannot be reached"
    if stalled := why_stalled(status, stall_seconds):
        return stalled
    return None if status.ready else "recovering its state"
