"""Programs that a tool could corrupt, hang or wrongly pass. Each must end as its plain run does."""

import functools
import tempfile
from collections.abc import Callable, Iterator

from checks import Case, Check, equal, holds, unchanged
from harness import GPUINST, HERE, Run, histogram, measure, report, run, without_tool

PASSES = "run instr_count,opcode_hist"
FAILED = 9
GATE = f"run memcheck --set=leaks=off --error-exitcode={FAILED}"


def under(words: str, program: str, name: str) -> tuple[Run, Run]:
    """The plain run, and that under `gpuinst` with these `words`."""
    command = [str(HERE / program), name]
    return without_tool(command), run([GPUINST, *words.split(), "--format=none", "--", *command])


def as_plain(words: str, program: str, name: str, output: str, *said: str) -> Iterator[Check]:
    plain, instrumented = under(words, program, name)
    yield holds("plain run", output, plain.stdout + plain.stderr)
    yield unchanged(plain, instrumented)
    for pattern in said:
        yield holds("what gpuinst says", pattern, instrumented.stderr)


def gate_fails(words: str, program: str, name: str, status: int, reason: str) -> Iterator[Check]:
    plain, instrumented = under(words, program, name)
    yield equal("output", (plain.stdout, 0), (instrumented.stdout, plain.status))
    yield equal("status", status, instrumented.status)
    yield holds("the reason", f"the status is {status}, because .*{reason}", instrumented.stderr)


def counted(name: str, *options: str) -> Iterator[Check]:
    command = [str(HERE / "contexts"), name]
    plain, results = without_tool(command), measure(command, *options)
    seen = [[launch["name"], str(histogram(launch).get("PMTRIG"))] for launch in results.launches]
    yield unchanged(plain, results.run)
    yield equal("markers in each launch", plain.said("expect") or plain.stderr, seen)


def whole(name: str) -> Iterator[Check]:
    command = [str(HERE / "crowded"), name]
    plain = without_tool(command)
    with tempfile.TemporaryDirectory() as folder:
        instrumented = run([GPUINST, "run", "instr_count", "--format=none", "--out", folder, "--", *command])
        stored = sum(kernel["launches"] for kernel in report(folder, "kernel")["kernels"])
    yield unchanged(plain, instrumented)
    yield equal("results", int(plain.said("launches")[0][0]), stored)


def file_size_limit() -> Iterator[Check]:
    command = [str(HERE / "repeated"), "updates"]
    with tempfile.TemporaryDirectory() as folder:
        for tool in ("opcode_hist", "mem_trace", "code_objects", "kernel_dump"):
            for blocks in (0, 1):
                # The driver writes to its cache only what is not there yet.
                cold = {"CUDA_CACHE_PATH": f"{folder}/cache_{tool}_{blocks}"}
                limited = ["sh", "-c", f'ulimit -f {blocks}; exec "$@"', "sh", *command]
                instrumented = run([GPUINST, "run", tool, "--out", folder, "--", *limited], cold)
                yield unchanged(without_tool(command), instrumented)


def cases() -> Iterator[Case]:
    def case(name: str, checks: Callable[..., Iterator[Check]], *arguments: object) -> Case:
        return Case(f"safety/{name}", functools.partial(checks, *arguments))

    for name in ("ipc_owner", "ipc_importer", "mapping_owner", "mapping_importer"):
        yield case(f"{name}/passes", as_plain, PASSES, "undone", name, "kept 100")
        yield case(
            f"{name}/verify", as_plain, "verify instr_count", "undone", name, "kept 100", "0 not compared"
        )
    yield case("managed", as_plain, PASSES, "undone", "managed_beside_a_thread", "kept 100", "another thread")
    yield case(
        "heap/passes", as_plain, PASSES, "undone", "device_heap", "counted 4", "3 skipped: .*device heap"
    )
    yield case(
        "heap/verify", gate_fails, "verify instr_count", "undone", "device_heap", 1, "4 selected launches"
    )
    yield case(
        "hidden", as_plain, PASSES, "undone", "hidden_pointer", "counted 3 3", "1 skipped: .*no pointer"
    )
    for way, words, ran in (
        ("passes", PASSES, r"opcode_hist:\n.* [1-9][\d,]* instrumented"),
        ("verify", "verify instr_count", r"verified: [1-9]"),
    ):
        yield case(
            f"dormant/{way}", as_plain, f"{words} --dormant", "undone", "threads_while_dormant", "lost 0", ran
        )
    for name in run([str(HERE / "contexts")]).stdout.split():
        if name != "load_race":
            options = ["--dormant"] if name.startswith("dormant") else []
            yield case(name, counted, name, *options)
    yield case("load_race", as_plain, "run instr_count", "contexts", "load_race", "result 0")
    for name in ("many_graphs", "large_graph", "recapturing"):
        yield case(name, whole, name)
    for name, said in (("nothing_left", "rejected its instrumented form"), ("little_left", "2 instrumented")):
        yield case(f"full/{name}", as_plain, "run memcheck --set=leaks=off", "crowded", name, "result", said)
    for tool, words in (("memcheck", GATE), ("mem_trace", "run mem_trace")):
        name = "sized_by_what_is_free"
        yield case(f"full/{name}/{tool}", as_plain, words, "crowded", name, "result", "3 instrumented")
    for way, words, name, said in (
        ("threads", GATE, "in_threads", "120 instrumented"),
        ("graphs", GATE, "in_graphs", "70 instrumented"),
        ("nan_check", f"run nan_check --error-exitcode={FAILED}", "in_graphs", "70 instrumented"),
        ("passes", PASSES, "in_threads", r"opcode_hist:\n.* 120 instrumented"),
        ("verify", "verify instr_count", "in_threads", "verified: 120"),
        ("overrun", "run memcheck --set=leaks=off", "overrun", "out-of-bounds .*sums_cells, launch 1"),
    ):
        name = f"most_parameters_{name}"
        yield case(f"most_parameters/{way}", as_plain, words, "crowded", name, "result", said)
    yield case("gate/trap", gate_fails, GATE, "crowded", "trap", FAILED, "died with CUDA_ERROR_LAUNCH_FAILED")
    yield case("gate/unselected", gate_fails, f"{GATE} --kernel=work", "crowded", "assert", FAILED, "ASSERT")
    yield case("gate/verify", gate_fails, "verify instr_count", "crowded", "trap", 1, "died")
    yield case(
        "gate/nothing", gate_fails, f"{GATE} --kernel=misspelt", "repeated", "list", FAILED, "no launch"
    )
    updated = "graphs", "updated_from_the_device"
    yield case("gate/updatable", as_plain, GATE, *updated, "result", "0 errors .* in 4 launches")
    yield case(
        "gate/updatable_filtered", gate_fails, f"{GATE} --launches=0..9", *updated, FAILED, "3 selected"
    )
    for name, words, said in (
        ("gate", GATE, "40 instrumented"),
        ("trace", "run mem_trace", "10 skipped: .*conditional node.*work"),
        ("thread_time", "run thread_time", "20 skipped: not selected by the tool"),
    ):
        yield case(f"conditional/{name}", as_plain, words, "graphs", "conditional_loop", "result", said)
    yield case("file_size_limit", file_size_limit)
