"""Probes how a server's chat API handles Harmony. `examine` yields a result for each probe."""

from harmony.doctor.examination import ProbeResult, examine

__all__ = ["ProbeResult", "examine"]
