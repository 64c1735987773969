"""Probes how a server's chat API handles Harmony. `examine` yields a `Finding` for each probe."""

from harmony.doctor.probes import Finding, examine

__all__ = ["Finding", "examine"]
