"""Probes' arguments, places, changes and memory, against what the source of programs/probed.cu implies."""

import re
import struct
from collections.abc import Callable, Iterator, Mapping

from checks import Case, Check, complete, equal, on_both, unchanged
from harness import (
    GPUINST,
    HERE,
    PROBE_TESTS,
    Failed,
    Json,
    Results,
    Run,
    measure,
    run,
    settings,
    table,
    without_tool,
)

# What each lane has, or None if it makes no call.
Lanes = Callable[[int], int | None]

LANES = range(32)
# The arguments of the kernel `values`.
A, B = 0x12345678, 0xF0F0F0F1
# As in probe_tests/src/stamps.rs.
STEP = 0x1_0000_0003


def probed(scenario: str) -> list[str]:
    return [str(HERE / "probed"), scenario]


def plain(scenario: str) -> Run:
    return without_tool(probed(scenario))


def in_mode(engine: str, mode: str, command: list[str], **options: object) -> Results:
    return measure(
        command, f"--engine={engine}", *settings(mode=mode, **options), tool=PROBE_TESTS, timeout=40
    )


def reverse(word: int) -> int:
    return int(f"{word:032b}"[::-1], 2)


def double(value: float) -> int:
    return int.from_bytes(struct.pack("<d", value), "little")


def text(lanes: Lanes | int) -> str:
    values = [lanes(lane) if callable(lanes) else lanes for lane in LANES]
    return " ".join("-" if value is None else f"{value:x}" for value in values)


def printed(finished: Run) -> list[tuple[str, str]]:
    """The program's rows, each with its label."""
    return re.findall(r"^(.*): (.*)$", finished.stdout, re.MULTILINE)


def notes(results: Results) -> dict[str, str]:
    return {row["label"]: row["lanes"] for launch in results.launches for row in table(launch, "notes")}


def rows(what: str, expected: Mapping[str, Lanes | int | str], seen: Mapping[str, str]) -> Iterator[Check]:
    """One check if all is well, and otherwise one for each row that is not."""
    texts = {label: lanes if isinstance(lanes, str) else text(lanes) for label, lanes in expected.items()}
    wrong = [label for label in texts if texts[label] != seen.get(label)]
    yield equal(f"{what}: rows that are right", len(texts), len(texts) - len(wrong))
    yield from (equal(label, texts[label], seen.get(label)) for label in wrong)


def addresses(engine: str) -> Iterator[Check]:
    results = in_mode(engine, "addresses", probed("of_addresses"))
    yield complete(results)
    yield equal("operands that the program lists", 14, len(printed(results.run)))
    yield from rows("addresses", dict(printed(results.run)), notes(results))


def values(engine: str) -> Iterator[Check]:
    results = in_mode(engine, "values", probed("of_values"))
    yield complete(results)
    yield unchanged(plain("of_values"), results.run)
    seen = notes(results)

    def typed(kind: str, *values: int) -> dict[str, int]:
        names = ("bool", "i64", "f32", "f64", "i32", "u64", "u32")
        return {f"{kind} {name}": value for name, value in zip(names, values, strict=True)}

    def listed(name: str, *items: Lanes | int) -> dict[str, Lanes | int]:
        return {f"{name} length": len(items), **{f"{name} {index}": it for index, it in enumerate(items)}}

    def word(index: int) -> Lanes:
        return lambda t: 1000 + 4 * t + index

    # The probe negates the signed ones, and multiplies the real ones by 4.
    yield from rows(
        "constants", typed("constant", 1, 5 << 32, 5, 11, 3, 0x8123456789ABCDEF, 0xDEADBEEF), seen
    )
    yield from rows("launch values", typed("launch", 1, 7 << 33, 25, 39, 8, 0xFEDCBA9876543210, 0), seen)
    yield from rows("context buffer", {"context buffer": lambda t: (t + 8) ** 2}, seen)
    yield from rows("banks", {"block size": 32, "parameter": B, "constant variable": 0x44443333}, seen)
    registers: dict[str, Lanes | int] = {
        "register": lambda t: reverse(t + A),
        "RZ": 0,
        "pair": lambda t: double(t + A),
        "uniform register": B.bit_count(),
        "uniform pair": A * B,
    }
    yield from rows("registers", registers, seen)
    predicates: dict[str, Lanes | int] = {
        "predicate": lambda t: t > 10,
        "predicates agree": 1,
        "uniform predicate": 1,
        "no guard": 1,
        "guard": lambda t: t % 3 == 0,
        "if_guard": lambda t: 9 if t % 3 == 0 else None,
    }
    yield from rows("predicates", predicates, seen)
    quad = [word(index) for index in range(4)]
    lists = listed("read", lambda t: t + A) | listed("quad", *quad) | listed("long list", *quad * 5)
    lists |= listed("uniform list", *divmod(A * B, 1 << 32)) | listed("predicate list", lambda t: t > 10)
    yield from rows("lists", lists | listed("empty list"), seen)


def changes(engine: str) -> Iterator[Check]:
    results = in_mode(engine, "changes", probed("of_values"))
    yield complete(results)
    # Each row as it is, and as the probes change it.
    both: dict[str, tuple[Lanes, Lanes]] = {
        "register": (lambda t: reverse(t + A), lambda t: (reverse(t + A) + 1001) % 2**32),
        "pair": (lambda t: double(t + A), lambda t: double(t + A + 0.3)),
        "predicate": (lambda t: 111 if t > 10 else t, lambda t: t if t > 10 else 111),
        "uniform register": (lambda t: B.bit_count() + t, lambda t: B.bit_count() + 7 + t),
        "uniform pair": (lambda t: A * B ^ t, lambda t: (A * B + 0x5_0000_0600) ^ t),
        "uniform predicate": (lambda t: A ^ t, lambda t: B ^ t),
        "guarded store": (lambda t: 0 if t % 3 else 77, lambda t: 0),
        "quad": (lambda t: 4006 + 16 * t, lambda t: 4006 + 16 * t),
    }
    for side, (what, finished) in enumerate({"plain": plain("of_values"), "changed": results.run}.items()):
        yield from rows(what, {label: pair[side] for label, pair in both.items()}, dict(printed(finished)))


def places(engine: str) -> Iterator[Check]:
    results = in_mode(engine, "places", probed("of_places"))
    yield complete(results)
    yield unchanged(plain("of_places"), results.run)

    def trail(t: int) -> str:
        """probe_tests/src/places.rs says where each letter is written."""
        return "EFfX" if t % 4 == 3 else f"EFfs{'B' * (t % 3)}{'guh' if t & 1 else 'u'}c(1234)rX"

    seen = {row["lane"]: row["trail"] for row in table(results.launches[0], "trails")}
    yield equal("places that each lane passes", {t: trail(t) for t in LANES}, seen)


def names(engine: str) -> Iterator[Check]:
    results = in_mode(engine, "names", probed("of_names"))
    yield complete(results)
    program: dict[str, Lanes] = {
        "literal": b"the literal of the program itself".__getitem__,
        "function": lambda t: t.bit_count() + 100,
        "variable": lambda t: 2 if t else 7,
    }
    yield from rows("the program's", program, dict(printed(results.run)))

    def tally(index: int) -> int:
        return 30 + {0: 700, 1: 800}.get(index, 0)

    probe: dict[str, Lanes] = {
        "literal": b"a literal that only the probe has".__getitem__,
        "function": lambda t: 3 * t + 1,
        "variable": tally,
        "switch": lambda t: 10 if t % 11 == 10 else tally((t % 11) ** 2 % 32) << t % 11,
    }
    yield from rows("the probe's", probe, notes(results))


def stamps(engine: str, program: str, scenario: str) -> Iterator[Check]:
    command = [str(HERE / program), scenario]
    results = in_mode(engine, "stamps", command)
    yield complete(results)
    yield unchanged(without_tool(command), results.run)
    yield equal("launches", results.run.stdout.count("expect work"), len(results.launches))
    if scenario == "in_flight":
        yield equal("queued before any started", ["1000"], re.findall(r"in flight (\d+)", results.run.stdout))
    stamped = [(STEP * (it["number"] + 1), it["grid"][0] * it["block"][0]) for it in results.launches]
    cells, sums = ([sorted(it["tables"][index]["rows"]) for it in results.launches] for index in (0, 1))
    yield equal("launch buffers", [[[0, 1], [value, threads]] for value, threads in stamped], cells)
    yield equal("launch sums", [[[0, value * threads]] for value, threads in stamped], sums)
    total = sum(value * threads for value, threads in stamped) % 2**64
    yield equal("context buffer", [["total", total]], results.summary[0]["rows"])


def listing(engine: str, scenario: str) -> list[Json]:
    results = in_mode(engine, "describe", probed(scenario))
    if not results.launches:
        raise Failed(results.run.stderr)
    return table(results.launches[0], "instructions")


def mistakes(engine: str) -> Iterator[Check]:
    offset = [row["offset"] for row in listing(engine, "of_places") if row["opcode"] == "EXIT"][-1]
    for wrong, cause in {"place": "can follow it", "operand": "memory operand", "register": "R200"}.items():
        options = [f"--engine={engine}", *settings(mode="mistake", wrong=wrong)]
        finished = run([GPUINST, "run", PROBE_TESTS, *options, "--", *probed("of_places")])
        yield unchanged(plain("of_places"), finished)
        pattern = f"plan for places .*EXIT at offset {offset}: .*{cause}"
        yield Check(f"no such {wrong}", pattern, finished.stderr, bool(re.search(pattern, finished.stderr)))


def branch_divergence(engine: str) -> Iterator[Check]:
    results = measure(probed("of_branches"), f"--engine={engine}", tool="branch_divergence", timeout=40)
    yield complete(results)
    yield unchanged(plain("of_branches"), results.run)
    branches = table(results.launches[0], "branches")
    # In each of four blocks one warp is split 5 to 27, one goes on, and one takes the branch.
    expected = dict(taken=4, not_taken=4, divergent=4, threads_taken=4 * 37, threads_not_taken=4 * 59)
    yield equal("the one branch", [expected], [{key: row[key] for key in expected} for row in branches])
    yield equal("its file", ["probed.cu"], [re.sub(r".*/|:\d+$", "", row["source"]) for row in branches])


def result_index(instructions: list[Json], opcode: str) -> int:
    """How many results a thread produces before it gets to `opcode`, on a path without branches."""
    before = instructions[: [row["opcode"] for row in instructions].index(opcode)]
    return sum(bool(re.search(r"\b(P\d|R(?!1\b)\d+)", row["writes"])) for row in before)


def fault(results: Results) -> dict[str, str]:
    tables = [it for launch in results.launches for it in launch["tables"]] + results.summary
    return dict(row for it in tables for row in it["rows"]) or {"no report": results.run.stderr}


def fault_inject(engine: str) -> Iterator[Check]:
    instructions = listing(engine, "of_faults")

    def inject(**options: object) -> tuple[dict[str, str], list[tuple[int, str, int, int]]]:
        """The report, and the launch, row, lane and bits of each change in the output."""
        options_given = settings(**options)
        results = measure(probed("of_faults"), f"--engine={engine}", *options_given, tool="fault_inject")
        if results.run.status != 0:
            raise Failed(f"with {options}: {results.run.stderr}")
        pairs = enumerate(zip(printed(plain("of_faults")), printed(results.run), strict=True))
        return fault(results), [
            (number // 3, label, lane, int(old, 16) ^ int(new, 16))
            for number, ((label, olds), (_, news)) in pairs
            for lane, old, new in zip(LANES, olds.split(), news.split(), strict=True)
            if old != new
        ]

    for label, opcode, bit, old, flipped, change in (
        ("register", "BREV", 9, reverse(21), 1 << 9, 1 << 9),
        ("pair", "I2F.F64.U32", 40, double(21) >> 32, 1 << 8, 1 << 40),
        ("predicate", "FSETP.GT.AND", 0, 1, 1, 111 ^ 21),
    ):
        report, changed = inject(launch=1, thread=21, index=result_index(instructions, opcode), bit=bit)
        yield equal(f"a bit of a {label}", [(1, label, 21, change)], changed)
        seen = [report.get("instruction", str(report)).split(" at ")[0], report.get("old"), report.get("new")]
        yield equal("its report", [opcode, f"{old:#010x}", f"{old ^ flipped:#010x}"], seen)

    # SplitMix64 from 1234567 gives these, for the launch, the thread, the index (below) and the bit.
    launch, thread, bit = 6457827717110365317 % 3, 3203168211198807973 % 32, 4593380528125082431 % 32
    first, again = (
        inject(seed=1234567, launches=3, index=result_index(instructions, "BREV")) for _ in range(2)
    )
    yield equal("from a seed", [(launch, "register", thread, 1 << bit)], first[1])
    yield equal("and again", first, again)
    # Bit 3 keeps any address aligned and within its buffer.
    produced = result_index(instructions, "EXIT")
    drawn = f"{9817491932198370423 % produced} of the {produced} that it produced"
    yield equal("an index from a seed", drawn, inject(seed=1234567, bit=3)[0].get("result"))
    report, changed = inject(index=produced)
    yield equal("one result too far", ("not reached", []), (report.get("outcome"), changed))


def cases() -> Iterator[Case]:
    for checks in (fault_inject, addresses, values, changes, places, names, mistakes, branch_divergence):
        yield from on_both(f"probes/{checks.__name__}", checks)
    yield from on_both("probes/buffers/in_flight", stamps, "probed", "in_flight")
    for scenario in ("replays_on_many_streams", "nodes_updated", "child_graphs"):
        yield from on_both(f"probes/buffers/{scenario}", stamps, "graphs", scenario)
