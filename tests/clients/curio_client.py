#!/usr/bin/env python3
"""Calls a prover as Curio does, sharing no code with it. Needs only grpcio and protobuf.

Each proof is written to OUT/<request file's stem>.proof, for `precast verify REQUEST PROOF`.
"""

from __future__ import annotations

import argparse
import base64
import itertools
import json
import random
import sys
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    json_format,
    message_factory,
)

MESSAGE_LIMIT = 256 << 20
PROVE_TIMEOUT_S = 30 * 60
POREP, SNAP, WINDOW, WINNING = 1, 2, 3, 4
NORMAL, HIGH, CRITICAL = 2, 3, 4

ENUMS = {
    "ProofKind": "PROOF_KIND_UNSPECIFIED POREP_SEAL_COMMIT SNAP_DEALS_UPDATE WINDOW_POST_PARTITION WINNING_POST",
    "Priority": "PRIORITY_UNSPECIFIED LOW NORMAL HIGH CRITICAL",
    "Status": "UNKNOWN COMPLETED FAILED CANCELLED TIMEOUT",
}
MESSAGES = {
    "SubmitProofRequest": """1 string request_id; 2 ProofKind proof_kind; 3 uint64 sector_size;
        4 uint64 registered_proof; 5 Priority priority; 10 bytes vanilla_proof; 11 bytes[] vanilla_proofs;
        20 uint64 sector_number; 21 uint64 miner_id; 22 bytes randomness; 23 uint32 partition_index;
        30 bytes comm_r_old; 31 bytes comm_r_new; 32 bytes comm_d_new""",
    "AwaitProofResponse": """1 string job_id; 2 Status status; 3 bytes proof; 4 string error_message;
        13 uint64 gpu_compute_ms; 14 uint64 total_ms""",
    "ProveRequest": "1 SubmitProofRequest submit",
    "ProveResponse": "1 AwaitProofResponse result",
    "GetMetricsResponse": "1 string prometheus_text",
    "PreloadSrsRequest": "1 string circuit_id",
    "PreloadSrsResponse": "1 bool already_loaded; 2 uint64 load_time_ms",
}
# Go writes a struct's fields in the order of its declaration, which is not Rust's.
GO_KEY_ORDER = ["comm_d", "comm_r", "registered_proof", "replica_id", "seed", "ticket", "vanilla_proofs"]


def message_types() -> dict[str, Any]:
    """Builds the protocol's classes from the tables above, in place of protoc."""
    file = descriptor_pb2.FileDescriptorProto(name="curio.proto", package="cuzk.v1", syntax="proto3")
    for name, values in ENUMS.items():
        enum = file.enum_type.add(name=name)
        for number, value in enumerate(values.split()):
            enum.value.add(name=value, number=number)
    for name, fields in MESSAGES.items():
        message = file.message_type.add(name=name)
        for tag, kind, field_name in (field.split() for field in fields.split(";")):
            field = message.field.add(name=field_name, number=int(tag))
            field.label = field.LABEL_REPEATED if kind.endswith("[]") else field.LABEL_OPTIONAL
            if kind in ENUMS or kind in MESSAGES:
                field.type = field.TYPE_ENUM if kind in ENUMS else field.TYPE_MESSAGE
                field.type_name = f".cuzk.v1.{kind}"
            else:
                field.type = getattr(field, "TYPE_" + kind.rstrip("[]").upper())
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"cuzk.v1.{name}")) for name in MESSAGES}


TYPES = message_types()


def as_go_writes_it(commit1_file: bytes) -> bytes:
    """The proof market decodes a C1 output and encodes it again in Go."""
    wrapper = json.loads(commit1_file)
    inner = json.loads(base64.b64decode(wrapper["Phase1Out"]))
    text = json.dumps({key: inner[key] for key in GO_KEY_ORDER}, separators=(",", ":"))
    wrapper["Phase1Out"] = base64.b64encode(text.encode()).decode()
    return json.dumps(wrapper, separators=(",", ":")).encode()


def read_request(path: Path, market: bool = False) -> Any:
    """A request file, with the id, priority and quirks that Curio would give it."""
    submit = json_format.Parse(path.read_text(encoding="utf-8-sig"), TYPES["SubmitProofRequest"]())
    miner, prefix = submit.miner_id, submit.randomness[:8]
    if submit.proof_kind == WINDOW:
        submit.request_id = f"wdpost-{miner}-{submit.partition_index}-[{' '.join(map(str, prefix))}]"
        submit.priority = HIGH
    elif submit.proof_kind == WINNING:
        submit.request_id, submit.priority = f"winpost-{miner}-{prefix.hex()}", CRITICAL
    else:
        name = f"{'porep' if submit.proof_kind == POREP else 'snap'}-{miner}-{submit.sector_number}"
        submit.request_id, submit.priority = f"ps-{name}-1" if market else name, NORMAL
    if market and submit.proof_kind == POREP:
        submit.vanilla_proof = as_go_writes_it(submit.vanilla_proof)
    if market and submit.proof_kind == SNAP:
        submit.sector_size = 0
    return submit


@dataclass(frozen=True)
class Answer:
    """When a call began and ended, on the monotonic clock."""

    sent: float
    received: float

    @property
    def seconds(self) -> float:
        return self.received - self.sent


class Prover:
    """One connection, as one Curio node has."""

    def __init__(self, address: str, out: Path) -> None:
        options: list[tuple[str, int | str]]
        options = [(f"grpc.max_{way}_message_length", MESSAGE_LIMIT) for way in ("send", "receive")]
        if address.startswith("unix:"):
            # As Go does. Python would send the socket's path, which is no valid HTTP/2 authority.
            options.append(("grpc.default_authority", "localhost"))
        self.channel = grpc.insecure_channel(address, [*options, ("grpc.enable_http_proxy", 0)])
        self.out = out
        out.mkdir(parents=True, exist_ok=True)

    def call(self, method: str, request: bytes, response_type: str) -> Any:
        rpc: Any = self.channel.unary_unary(f"/cuzk.v1.ProvingEngine/{method}")
        return TYPES[response_type].FromString(rpc(request, timeout=PROVE_TIMEOUT_S))

    def prove(self, submit: Any, name: str) -> Answer:
        request = TYPES["ProveRequest"](submit=submit).SerializeToString()
        sent = time.monotonic()
        result = self.call("Prove", request, "ProveResponse").result
        answer = Answer(sent, time.monotonic())
        status = ENUMS["Status"].split()[result.status]
        if status != "COMPLETED":
            raise RuntimeError(f"{submit.request_id}: {status}: {result.error_message}")
        path = self.out / f"{name}.proof"
        path.write_bytes(result.proof)
        sizes = f"{len(request)} bytes in, {len(result.proof)} out"
        print(f"{path}: {sizes}, {answer.seconds:.3f} s, {result.gpu_compute_ms} ms on the device", flush=True)
        return answer

    def preload(self, submit: Any) -> None:
        kind = ["porep", "snap", "wpost", "winning"][submit.proof_kind - 1]
        circuit = f"{kind}-{['2k', '8m', '512m', '32g', '64g'][submit.registered_proof % 5]}"
        request = TYPES["PreloadSrsRequest"](circuit_id=circuit).SerializeToString()
        print(f"{circuit} loaded in {self.call('PreloadSRS', request, 'PreloadSrsResponse').load_time_ms} ms")

    def busy_seconds(self) -> float:
        """The time that a worker has spent on its device, on average over the workers."""
        lines = self.call("GetMetrics", b"", "GetMetricsResponse").prometheus_text.splitlines()
        values = [float(line.split()[-1]) for line in lines if line.startswith("precast_device_busy_seconds_total")]
        return sum(values) / len(values)


def prove(prover: Prover, args: argparse.Namespace) -> None:
    for path in args.requests:
        prover.prove(read_request(path, args.market), path.stem)


def winning_moments(args: argparse.Namespace) -> Iterable[float]:
    """Seconds after the device's first work."""
    if args.every:
        return (args.every * n for n in itertools.count(1))
    rng, span = random.Random(args.seed), args.span or 4.0 * len(args.requests)
    return sorted(rng.uniform(0, span) for _ in range(args.random))


def fire_winning(prover: Prover, args: argparse.Namespace, start: float, done: threading.Event) -> list[Answer]:
    """Sends each WinningPoSt at its moment, without waiting for the one before, until the load is done."""
    requests = itertools.cycle([(read_request(path), path.stem) for path in args.winning])
    calls: list[Future[Answer]] = []
    with ThreadPoolExecutor(32) as pool:
        for moment, (submit, stem) in zip(winning_moments(args), requests):
            if done.wait(max(0.0, start + moment - time.monotonic())):
                break
            calls.append(pool.submit(prover.prove, submit, f"{stem}.{len(calls)}"))
    return [call.result() for call in calls]


def load(prover: Prover, args: argparse.Namespace) -> None:
    if bool(args.winning) != bool(args.random or args.every):
        raise RuntimeError("--winning goes with --random or --every")
    submits = [read_request(path) for path in args.requests]
    if not args.cold:
        prover.preload(submits[0])
    idle, done = prover.busy_seconds(), threading.Event()
    with ThreadPoolExecutor(len(submits) + 1) as pool:
        calls = [pool.submit(prover.prove, submit, path.stem) for submit, path in zip(submits, args.requests)]
        while (busy_at_start := prover.busy_seconds()) == idle and not all(call.done() for call in calls):
            time.sleep(0.01)
        start = time.monotonic()
        firing = pool.submit(fire_winning, prover, args, start, done)
        try:
            answers = [call.result() for call in calls]
            share = (prover.busy_seconds() - busy_at_start) / (time.monotonic() - start)
        finally:
            done.set()
        # The counter shows the device's first step only once that step has ended.
        report(answers, start - (busy_at_start - idle), share, firing.result())
    if len(firing.result()) < args.random:
        raise RuntimeError(f"the load ended before all {args.random} moments; give a shorter --span")


def report(answers: list[Answer], start: float, share: float, winning: list[Answer]) -> None:
    ends = sorted(answer.received for answer in answers)
    print(f"first call to first device work: {start - min(answer.sent for answer in answers):.3f} s")
    print(f"a sector, first start to last finish: {(ends[-1] - start) / len(ends):.3f} s")
    if len(ends) > 1:
        gaps = " ".join(f"{later - earlier:.2f}" for earlier, later in itertools.pairwise(ends))
        print(f"a sector, between completions: {(ends[-1] - ends[0]) / (len(ends) - 1):.3f} s ({gaps})")
    print(f"device busy after the first start: {share:.1%}")
    if winning:
        each = " ".join(f"{answer.seconds:.3f}" for answer in winning)
        print(f"{len(winning)} WinningPoSts, at most {max(answer.seconds for answer in winning):.3f} s ({each})")


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    one_by_one = commands.add_parser("prove", help="prove each request in turn")
    at_once = commands.add_parser("load", help="queue all requests at once and time them")
    for command, run in (one_by_one, prove), (at_once, load):
        command.add_argument("requests", nargs="+", type=Path, help="files from `precast sample`")
        command.add_argument("--addr", required=True, help="host:port or unix://PATH")
        command.add_argument("--out", required=True, type=Path, help="folder for the proofs")
        command.set_defaults(run=run)
    one_by_one.add_argument("--market", action="store_true", help="form sealing calls as the proof market does")
    at_once.add_argument("--cold", action="store_true", help="do not preload the circuit first")
    at_once.add_argument(
        "--winning", nargs="+", type=Path, default=[], help="WinningPoSt requests; call N writes <stem>.N.proof"
    )
    when = at_once.add_mutually_exclusive_group()
    when.add_argument("--random", type=int, default=0, metavar="K", help="fire at K random moments")
    when.add_argument("--every", type=float, metavar="SECONDS", help="fire at this interval")
    at_once.add_argument("--span", type=float, metavar="SECONDS", help="where the moments fall (4 for each request)")
    at_once.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def main() -> None:
    args = arguments()
    try:
        args.run(Prover(args.addr, args.out), args)
    except grpc.RpcError as error:
        sys.exit(f"error: {error.code().name}: {error.details()}")
    except (OSError, RuntimeError, json_format.ParseError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
