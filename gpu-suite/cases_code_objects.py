"""code_objects, against what programs/loads.cu says that it loads, and what the driver says of that."""

import re
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from urllib.parse import unquote

from checks import Case, Check, equal, on_both, unchanged
from harness import GPUINST, HERE, Json, Results, measure_into, run, settings, workload

LOADS = str(HERE / "loads")
# What sm_90 reserves in a kernel that has any shared memory. The cubin counts it, and the driver does not.
RESERVED = 1024


@dataclass(frozen=True)
class Record:
    results: Results
    folder: Path

    def rows(self, name: str) -> list[Json]:
        return self.results.rows(name)

    def said(self, word: str) -> list[list[str]]:
        lines = (self.results.run.stdout + self.results.run.stderr).splitlines()
        return [line.split()[1:] for line in lines if line.startswith(word + " ")]

    def copy(self, row: Json) -> bytes:
        return (self.folder / str(row["copy"])).read_bytes() if row["copy"] else b""

    def pairing(self) -> Check:
        loads, unloads = (sorted(row["object"] for row in self.rows(it)) for it in ("loads", "unloads"))
        return equal("one unload for each load", list(range(len(loads))) * 2 or "loads", loads + unloads)


@contextmanager
def recorded(command: Sequence[str], engine: str, capture: str, **variables: str) -> Iterator[Record]:
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryDirectory() as originals:
        options = (f"--engine={engine}", *settings(capture=capture))
        variables["LOADS"] = originals
        results = measure_into(out, command, *options, tool="code_objects", variables=variables, timeout=60)
        yield Record(results, next(Path(out).iterdir()))


def as_plain(command: Sequence[str], record: Record) -> Check:
    with tempfile.TemporaryDirectory() as originals:
        return unchanged(run(command, {"LOADS": originals}), record.results.run)


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()[:12] if data else "none"


def in_file(uri: str) -> bytes:
    found = re.fullmatch(r"file://(.*)#offset=(\d+)&size=(\d+)", uri)
    assert found, uri
    with Path(unquote(found[1])).open("rb") as file:
        file.seek(int(found[2]))
        return file.read(int(found[3]))


def as_the_program_says(record: Record, capture: str) -> Iterator[Check]:
    is_copied = {"symbols": (), "memory": ("memory:",), "all": ("memory:", "file:")}[capture]
    expected = [
        (call, uri, digest(Path(original).read_bytes() if uri.startswith(is_copied) else b""), kernel, end)
        for call, uri, original, kernel, end in record.said("load")
    ]
    ends = {row["object"]: row["unloaded_by"] for row in record.rows("unloads")}
    launched: dict[int, set[str]] = {}
    for row in record.rows("launched"):
        launched.setdefault(row["object"], set()).add(row["function"])
    seen = [
        (
            row["call"],
            row["uri"],
            digest(record.copy(row)),
            " ".join(launched.get(row["object"], "-")),
            ends.get(row["object"], "-"),
        )
        for row in record.rows("loads")
        if not row["uri"].startswith(f"file://{LOADS}#")
    ]
    yield equal("each load's call, URI, copy, kernel and end", sorted(expected) or "loads", sorted(seen))


def scenario(engine: str, name: str, capture: str) -> Iterator[Check]:
    with recorded([LOADS, name], engine, capture) as record:
        yield as_plain([LOADS, name], record)
        yield from as_the_program_says(record, capture)
        if name != "killed":
            yield record.pairing()


def kernels(engine: str) -> Iterator[Check]:
    with recorded([LOADS, "each_way"], engine, "all") as record:
        yield from as_the_program_says(record, "all")
        expected = [
            (name, int(registers), int(shared) and int(shared) + RESERVED, " ".join(layout))
            for name, registers, shared, *layout in record.said("kernel")
        ]
        seen = [
            (row["kernel"], row["registers"], row["shared_bytes"], row["parameters"])
            for row in record.rows("kernels")
            if row["kernel"].startswith(("add_", "shaped"))
        ]
        yield equal("registers, shared memory and parameters", sorted(expected), sorted(seen))
        copies = record.rows("loads") + record.rows("compiled")
        yield equal("objects that the driver compiled", 2, len(record.rows("compiled")))
        listings = [run([GPUINST, "inspect", str(record.folder / row["copy"])]).stdout for row in copies]
        unlisted = [
            row for row, text in zip(copies, listings, strict=True) if not re.search("add_|caller", text)
        ]
        yield equal("copies whose kernels inspect does not list", [], unlisted)


def own_code(engine: str, loading: str) -> Iterator[Check]:
    with recorded([LOADS, "own_code"], engine, "all", CUDA_MODULE_LOADING=loading) as record:
        yield record.pairing()
        launched = {row["function"]: row for row in record.rows("launched")}
        load = record.rows("loads")[launched["caller"]["object"]]
        if (engine, loading) == ("nvbit", "EAGER"):
            yield equal(
                "a load of which NVBit tells nothing", ("not seen", "cubin"), (load["call"], load["format"])
            )
        else:
            yield equal("origin", ("fatbin", f"file://{LOADS}"), (load["format"], load["uri"].split("#")[0]))
            yield equal("copy", digest(in_file(load["uri"])), digest(record.copy(load)))
        ((address, line),) = record.said("callee")
        if engine == "nvbit":
            seen = launched["callee"]["address"], Path(launched["callee"]["source"]).name
            yield equal("a function pointer and its line", (address, f"loads.cu:{line}"), seen)


def full_disk(engine: str) -> Iterator[Check]:
    """The program lowers its limit on the size of files, which the record stays within."""
    script = f"""import ctypes, resource
cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert not cuda.cuInit(0) and not cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0)
assert not cuda.cuCtxSetCurrent(handle)
resource.setrlimit(resource.RLIMIT_FSIZE, (16384, 16384))
code = open("{HERE}/hard_places.cubin", "rb").read()
print([cuda.cuModuleLoadData(ctypes.byref(handle), code) for _ in range(2)])"""
    with recorded([sys.executable, "-c", script], engine, "memory") as record:
        finished = record.results.run
        yield equal("output and status", ("[0, 0]\n", 0), (finished.stdout, finished.status))
        yield equal("errors", 1, len(re.findall("gpuinst: cannot write .*File too large", finished.stderr)))
        yield equal("record", ["failed:"] * 2, [row["copy"][:7] for row in record.rows("loads")])
        yield equal("files", [], list((record.folder / "code").iterdir()))
        yield record.pairing()


def of_model(engine: str) -> Iterator[Check]:
    with recorded(workload("transformer", 2), engine, "memory") as record:
        loads = {row["object"]: row for row in record.rows("loads")}
        yield equal("status", 0, record.results.run.status)
        yield record.pairing()
        odd = [row for row in loads.values() if row["call"] == "not seen" or "unreadable" in row["holds"]]
        yield equal("loads that were not seen or read", "", str(odd[:3] or ""))
        listed = {(row["object"], row["kernel"]) for row in record.rows("kernels")}
        launched = {(row["object"], row["function"]) for row in record.rows("launched")}
        yield equal(
            "launched kernels that their object lists", len(launched) or "some", len(launched & listed)
        )
        files = Counter(loads[number]["uri"].split("#")[0].split("/")[-1] for number, _ in launched)
        yield Check("their files", "libtorch_cuda.so", str(dict(files)), "libtorch_cuda.so" in files)


def cases() -> Iterator[Case]:
    for name in ("threads", "endings", "killed"):
        yield from on_both(f"code_objects/{name}", scenario, name, "all")
    for capture in ("symbols", "memory"):
        yield from on_both(f"code_objects/{capture}", scenario, "each_way", capture)
    for loading in ("lazy", "eager"):
        yield from on_both(f"code_objects/{loading}", own_code, loading.upper())
    yield from on_both("code_objects/kernels", kernels)
    yield from on_both("code_objects/full_disk", full_disk)
    yield from on_both("code_objects/transformer", of_model, needs=("torch",))
