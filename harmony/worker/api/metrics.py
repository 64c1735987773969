"""`/metrics`, for Prometheus."""

from __future__ import annotations

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from starlette.responses import Response

from harmony.result import TurnResult
from harmony.worker.api.records import RequestRecord

_MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_RATES = (1, 2.5, 5, 10, 25, 50, 100, 250, 1000)


class Metrics:
    def __init__(self) -> None:
        registry = CollectorRegistry()
        self._registry = registry
        self._requests = Gauge("harmony_requests", "Open requests.", ["state"], registry=registry)
        self._ended = Counter(
            "harmony_http_requests", "Ended requests.", ["route", "status"], registry=registry
        )
        self._tokens = Counter(
            "harmony_tokens", "Cached tokens are part of the prompt's.", ["kind"], registry=registry
        )
        self._repairs = Counter(
            "harmony_repairs", "Repairs of output.", ["code"], registry=registry
        )
        self._first_token = Histogram(
            "harmony_time_to_first_token_seconds",
            "From a turn's start, its wait in the queue included.",
            buckets=_SECONDS,
            registry=registry,
        )
        self._rate = Histogram(
            "harmony_tokens_per_second", "After a turn's first.", buckets=_RATES, registry=registry
        )

    def watch_queue(self, count: Callable[[], int], slots: int) -> None:
        self._requests.labels("running").set_function(lambda: min(count(), slots))
        self._requests.labels("waiting").set_function(lambda: max(count() - slots, 0))

    def count(self, record: RequestRecord) -> None:
        # A path that is no route is the client's own text, and could make labels without end.
        self._ended.labels(record.route or "other", str(record.status)).inc()
        for turn in record.turns:
            for repair in turn.repairs:
                self._repairs.labels(repair.code).inc()
            if turn.finish:
                self._count_turn(turn)

    def response(self) -> Response:
        return Response(generate_latest(self._registry), media_type=_MEDIA_TYPE)

    def _count_turn(self, turn: TurnResult) -> None:
        for name, count in turn.usage._asdict().items():
            self._tokens.labels(name.removesuffix("_tokens")).inc(count)
        stopwatch = turn.stopwatch
        if stopwatch.first_token_seconds is not None:
            self._first_token.observe(stopwatch.first_token_seconds)
        if stopwatch.tokens_per_second is not None:
            self._rate.observe(stopwatch.tokens_per_second)
