"""Asks nvdisasm, through its command line, what instruction words mean."""

import re
import struct
import subprocess
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from target import NAME

K = TypeVar("K")
T = TypeVar("T")

# A computation that yields the words that it needs to know about, and goes on once they are known.
# nvdisasm takes most of a second to start, so the questions of all forms are put together.
Inquiry = Generator[Iterable[int], None, T]

EXIT = 0x000FEA0003800000000000000000794D
EMPTY_KERNEL = f".version 8.8\n.target sm_{NAME}\n.address_size 64\n.entry k() {{ ret; }}\n"
INSTRUCTION = re.compile(r"^\s+/\*([0-9a-f]+)\*/\s+(.*?)\s*;", re.MULTILINE)
FILES = {"GPR": "R", "PRED": "P", "UGPR": "UR", "UPRED": "UP"}
# The time that life ranges take grows with the square of a kernel's length.
CHART_LENGTH = 5000
LISTING_LENGTH = 200_000

Register = tuple[str, int]


class Accesses(NamedTuple):
    reads: frozenset[Register]
    writes: frozenset[Register]


def run_together(inquiries: Mapping[K, Inquiry[T]], ask: Callable[[list[int]], None]) -> dict[K, T]:
    """Runs all `inquiries` to their ends, with one call of `ask` for each round of questions."""
    results: dict[K, T] = {}
    while len(results) < len(inquiries):
        words: list[int] = []
        for key, inquiry in inquiries.items():
            if key not in results:
                try:
                    words.extend(next(inquiry))
                except StopIteration as end:
                    results[key] = end.value
        ask(words)
    return {key: results[key] for key in inquiries}


def encode(words: Iterable[int]) -> bytes:
    return b"".join(word.to_bytes(16, "little") for word in words)


class Oracle:
    """Remembers nvdisasm's text (None if it refuses the word) and accesses for each word asked about."""

    def __init__(self, toolkit: Path, scratch: Path) -> None:
        self.texts: dict[int, str | None] = {}
        self.accesses: dict[int, Accesses] = {}
        self._nvdisasm = toolkit / "bin/nvdisasm"
        self._file = scratch / "code"
        source = scratch / "empty.ptx"
        source.write_text(EMPTY_KERNEL)
        subprocess.run([toolkit / "bin/ptxas", f"-arch=sm_{NAME}", source, "-o", self._file], check=True)
        self._empty_cubin = self._file.read_bytes()

    def ask_texts(self, words: list[int]) -> None:
        new = [word for word in dict.fromkeys(words) if word not in self.texts]
        self.texts.update(dict.fromkeys(new))
        for start in range(0, len(new), LISTING_LENGTH):
            self._list(new[start : start + LISTING_LENGTH])

    def ask_accesses(self, words: list[int]) -> None:
        """Learns the texts of `words` too. None of them may change the flow of control."""
        self.ask_texts(words)
        new = [word for word in dict.fromkeys(words) if self.texts[word] and word not in self.accesses]
        for start in range(0, len(new), CHART_LENGTH):
            self._chart(new[start : start + CHART_LENGTH])

    def _run(self, content: bytes, *options: str) -> subprocess.CompletedProcess[str]:
        self._file.write_bytes(content)
        command: list[str | Path] = [self._nvdisasm, *options, self._file]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def _list(self, words: Sequence[int]) -> None:
        # nvdisasm prints nothing but the addresses of the words that it refuses, until there are none.
        while words and (result := self._run(encode(words), "-b", f"SM{NAME}", "-ndf")).returncode != 0:
            refused = {int(address, 16) // 16 for address in re.findall(r"address 0x(\w+)", result.stderr)}
            if not refused or "fatal" in result.stderr:
                raise RuntimeError(f"nvdisasm failed: {result.stderr[:1000]}")
            words = [word for index, word in enumerate(words) if index not in refused]
        if words:
            for offset, text in INSTRUCTION.findall(result.stdout):
                self.texts[words[int(offset, 16) // 16]] = text

    def _chart(self, words: Sequence[int]) -> None:
        result = self._run(self._cubin([*words, EXIT]), "-c", "-lrm", "narrow")
        if result.returncode != 0:
            raise RuntimeError(f"nvdisasm failed: {result.stderr[:1000]}")
        rows = [line.split("// |") for line in result.stdout.splitlines() if "// |" in line]
        # The chart's head names the files, and then spells each column's register number downwards.
        titles = [title.strip() for title in rows[0][1].split("|")]
        head = [chart for _, chart in rows[1 : 1 + next(i for i, row in enumerate(rows) if "#" in row[1])]]
        columns = {
            column: (FILES[titles[head[0][:column].count("|")]], int("".join(digits)))
            for column, digits in enumerate(zip(*head, strict=True))
            if digits[-1].isdigit()
        }
        for code, chart in rows:
            if (found := INSTRUCTION.match(code)) and (index := int(found[1], 16) // 16) < len(words):
                self.accesses[words[index]] = Accesses(
                    reads=frozenset(columns[mark.start()] for mark in re.finditer("[vx]", chart)),
                    writes=frozenset(columns[mark.start()] for mark in re.finditer("[x^]", chart)),
                )

    def _cubin(self, words: Sequence[int]) -> bytes:
        """The empty kernel with `words` as its code: nvdisasm gives no life ranges for raw words."""
        code = encode(words)
        image = bytearray(self._empty_cubin + bytes(-len(self._empty_cubin) % 128))
        (headers,) = struct.unpack_from("<Q", image, 0x28)
        (count,) = struct.unpack_from("<H", image, 0x3C)
        executable, symbol_table, function = 4, 2, 2
        for header in range(headers, headers + 64 * count, 64):
            _, kind, flags, _, offset, size = struct.unpack_from("<IIQQQQ", image, header)
            if flags & executable:
                struct.pack_into("<QQ", image, header + 24, len(image), len(code))
            if kind == symbol_table:
                for symbol in range(offset, offset + size, 24):
                    if image[symbol + 4] & 0xF == function:
                        struct.pack_into("<Q", image, symbol + 16, len(code))
        return bytes(image) + code
