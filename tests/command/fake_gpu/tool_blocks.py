"""A user's script that runs tools on blocks, on the fake driver. Its argument names one of the classes.

A launch of N blocks has N warps. In the fake's log, an apostrophe marks a kernel's instrumented copy.
"""

import contextlib
import ctypes
import gc
import itertools
import os
import re
import statistics
import sys
import threading
import time
import unittest
import warnings
from collections import Counter
from ctypes import byref, c_size_t, c_uint64, c_void_p
from pathlib import Path

cuda = ctypes.CDLL("libcuda.so.1")
if sys.argv[1] == "Late":
    assert cuda.cuInit(0) == 0

import gpuinst  # noqa: E402

LENGTH, USERS_TOOL = int(os.environ["LENGTH_OF_ADD"]), Path(os.environ["USERS_TOOL"])
context, module, stream, total = c_void_p(), c_void_p(), c_void_p(), c_uint64()


def allocate(size):
    address = c_uint64()
    assert cuda.cuMemAlloc_v2(byref(address), c_size_t(size)) == 0
    return address


def upload(address, size):
    return cuda.cuMemcpyHtoD_v2(address, bytes(size), c_size_t(size))


def added():
    value = c_uint64()
    assert cuda.cuMemcpyDtoH_v2(byref(value), total, c_size_t(8)) == 0
    return value.value


def launch(blocks, name="add", cell=total):
    kernel, amount = c_void_p(), c_uint64(blocks)
    assert cuda.cuModuleGetFunction(byref(kernel), module, name.encode()) == 0
    arguments = (c_void_p * 2)(ctypes.addressof(cell), ctypes.addressof(amount))
    assert cuda.cuLaunchKernel(kernel, blocks, 1, 1, 32, 1, 1, 0, stream, arguments, None) == 0


def capture(work):
    graph, executable = c_void_p(), c_void_p()
    assert cuda.cuStreamBeginCapture_v2(stream, 0) == 0
    work()
    assert cuda.cuStreamEndCapture(stream, byref(graph)) == 0
    assert cuda.cuGraphInstantiateWithFlags(byref(executable), graph, c_uint64(0)) == 0
    assert cuda.cuGraphDestroy(graph) == 0
    return executable


def replay(executable, times=1):
    for _ in range(times):
        assert cuda.cuGraphLaunch(executable, stream) == 0


def start_context():
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert cuda.cuCtxPushCurrent_v2(context) == 0
    assert cuda.cuModuleLoad(byref(module), b"kernels.cubin") == 0
    assert cuda.cuStreamCreate(byref(stream), 0) == 0
    total.value = allocate(8).value


@contextlib.contextmanager
def logged(pattern):
    """Gives a list that gets the matches among the lines which the fake logs meanwhile."""
    found, start = [], os.path.getsize("log")
    yield found
    found += re.findall(pattern, Path("log").read_text()[start:])


def kernels():
    return logged(r"(\w+'?) warps=")


def warps(results):
    """The launches of `add`, and their warps."""
    (row,) = (row for row in results.rows() if row["name"] == "add")
    return row["launches"], row["instructions"] / LENGTH


def kinds(results):
    return [(it.kind, it.times) for it in results.findings]


class Case(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        start_context()

    def setUp(self):
        warnings.simplefilter("error")

    def refused(self, cause, *arguments, **options):
        with self.assertRaisesRegex(gpuinst.Error, cause), gpuinst.run(*arguments, **options):
            self.fail("the block has opened")


class Blocks(Case):
    def test_only_the_launches_of_a_block_are_instrumented(self):
        before = added()
        with kernels() as ran:
            launch(9)
            with gpuinst.run("instr_count") as first:
                launch(1)
                launch(2)
            launch(9)
            with gpuinst.run("opcode_hist") as second:
                thread = threading.Thread(target=lambda: (cuda.cuCtxPushCurrent_v2(context), launch(4)))
                thread.start()
                thread.join()
            launch(9)
        self.assertEqual(ran, ["add", "add'", "add'", "add", "add'", "add"])
        self.assertEqual((warps(first), warps(second), added() - before), ((2, 3), (1, 4), 34))
        self.assertEqual((first.gaps, first.findings), ([], []))
        self.assertRegex(first.table(), r" add\n")

    def test_the_same_calls_are_intercepted_after_a_block_as_before(self):
        with logged(r"cupti (enable|disable) (cu\w+)") as changes, gpuinst.run("mem_trace"):
            launch(1)
        on, off = (Counter(name for verb, name in changes if verb == it) for it in ("enable", "disable"))
        self.assertEqual(on, off)
        self.assertLessEqual({"cuLaunchKernel", "cuMemGetInfo_v2"}, on.keys())

    def test_a_graph_is_instrumented_only_within_blocks(self):
        older = capture(lambda: (launch(1), launch(2)))
        with kernels() as ran:
            replay(older)
            with gpuinst.run("instr_count") as first:
                newer = capture(lambda: launch(7))
                replay(older, 5)
                replay(newer)
            replay(older)
            with gpuinst.run("opcode_hist", launches=[0, 2]) as second:
                replay(newer)
                replay(older)
            replay(newer)
        self.assertEqual(ran, ["add"] * 2 + ["add'"] * 11 + ["add"] * 2 + ["add'", "add", "add'", "add"])
        self.assertEqual((warps(first), warps(second)), ((11, 22), (2, 9)))

    def test_a_graph_whose_code_has_gone_is_left_alone(self):
        kept = module.value
        self.addCleanup(setattr, module, "value", kept)
        assert cuda.cuModuleLoad(byref(module), b"kernels.cubin") == 0
        executable = capture(lambda: launch(3))
        with gpuinst.run("instr_count") as results:
            replay(executable)
            assert cuda.cuModuleUnload(module) == 0
        assert cuda.cuGraphExecDestroy(executable) == 0
        self.assertEqual(warps(results), (1, 3))

    def test_profiles_come_between(self):
        executable = capture(lambda: launch(5, "slow"))
        for _ in range(2):
            with gpuinst.run("profile") as timed:
                launch(2)
                replay(executable)
            with gpuinst.run("instr_count") as counted:
                launch(3)
                replay(executable, 4)
            times = {row["name"]: row["time_ns"] for row in timed.rows()}
            self.assertEqual((times, timed.gaps), ({"add": 2000, "slow": 5000}, []))
            self.assertEqual(warps(counted), (1, 3))

    def test_filters_belong_to_their_block(self):
        for filters, expected in [
            ({"kernel": "add"}, (3, 7)),
            ({"skip_kernel": "slow", "every": 2}, (2, 5)),
            ({"launches": range(1, 3)}, (1, 2)),
            ({"launches": 3}, (1, 4)),
            ({}, (3, 7)),
        ]:
            with gpuinst.run("instr_count", **filters) as results:
                launch(1), launch(8, "slow"), launch(2), launch(4)
            self.assertEqual(warps(results), expected, filters)
        self.assertEqual(len(results.rows()), 2)

    def test_several_tools_each_get_a_launch_that_has_its_effect_once(self):
        for tools in ("memcheck, instr_count", [USERS_TOOL, "instr_count"], ("instr_count", USERS_TOOL)):
            before = added()
            with kernels() as ran, gpuinst.run(tools) as results:
                launch(3)
            self.assertEqual((ran, added() - before), (["add'"] * 2, 3))
            self.assertEqual((len(results._folders), warps(results)), (2, (1, 3)))

    def test_a_graph_node_that_a_later_tool_lacks_is_a_gap(self):
        executable = capture(lambda: launch(1))
        expected = "memcheck: add has no result: .* node of a graph"
        with self.assertWarnsRegex(UserWarning, expected), gpuinst.run("instr_count,memcheck"):
            replay(executable)

    def test_every_stock_tool_and_a_users_run_twice(self):
        listed = gpuinst._command.output("tools")
        tools = [it for it in re.findall(r"(?m)^\w+", listed) if it != "profile"]
        self.assertGreater(len(tools), 15)
        executable = capture(lambda: launch(1, "slow"))
        # The fake's kernels write no records and no buffers, which some tools miss.
        warnings.simplefilter("ignore")
        for tool in [*tools, USERS_TOOL] * 2:
            before = added()
            with gpuinst.run(tool) as results:
                launch(2)
                replay(executable)
            (process,) = results._json("kernel")["processes"]
            self.assertEqual((process["account"]["seen"], added() - before), (2, 3), tool)
            self.assertNotIn("switched off", str(results.gaps))

    def test_mistakes_are_named_and_leave_no_block_open(self):
        self.refused("no tool named", "memchek")
        self.refused("at least one", [])
        self.refused("gaurd", "memcheck", gaurd=1)
        self.refused("error, warning or off", "memcheck", set={"leaks": "never"})
        self.refused("holds nothing", "memcheck", launches=[])
        self.refused("block of its own", "memcheck,profile")
        self.refused("block of its own", "memcheck,pc_sample")
        self.refused("takes no kernel", "profile", kernel="add")
        with gpuinst.run("instr_count") as outer:
            self.refused("another is open", "memcheck")
            self.refused("another is open", "profile")
            launch(1)
        with gpuinst.profile():
            self.refused("another is open", "memcheck")
        self.assertEqual(warps(outer), (1, 1))

    def test_an_exception_passes_and_the_results_are_kept(self):
        with self.assertRaises(KeyError), gpuinst.run("instr_count", "kept") as results:
            self.assertRaisesRegex(gpuinst.Error, "block has ended", lambda: results.gaps)
            launch(3)
            raise KeyError
        self.assertEqual((warps(results), warps(gpuinst.load("kept"))), ((1, 3), (1, 3)))

    def test_another_thread_goes_on_while_blocks_open_and_end(self):
        before, done, rounds = added(), threading.Event(), []
        executable = capture(lambda: launch(1))

        def work():
            cuda.cuCtxPushCurrent_v2(context)
            while not done.wait(0.0005):
                address = allocate(64)
                launch(1)
                replay(executable)
                rounds.append((upload(address, 64), cuda.cuMemFree_v2(address)))

        thread = threading.Thread(target=work)
        thread.start()
        try:
            for tool in ["memcheck", "instr_count"] * 8:
                with gpuinst.run(tool) as results:
                    seen = len(rounds)
                    while len(rounds) < seen + 3 and thread.is_alive():
                        time.sleep(0.001)
                self.assertEqual(results.findings, [])
        finally:
            done.set()
            thread.join()
        self.assertEqual((set(rounds), added() - before), ({(0, 0)}, 2 * len(rounds)))


class Memcheck(Case):
    def test_older_memory_is_known_and_is_no_leak(self):
        older = allocate(100)
        with gpuinst.run("memcheck", leaks="error") as clean:
            allocate(50)
            self.assertEqual(upload(older, 100), 0)
            launch(1)
        with gpuinst.run("memcheck") as wrong:
            self.assertNotEqual(upload(older, 101), 0)
            launch(1)
        self.assertNotEqual(upload(older, 101), 0)
        with gpuinst.run("memcheck") as later:
            launch(1)
        self.assertEqual((clean.findings, later.findings), ([], []))
        (finding,) = wrong.findings
        self.assertRegex(finding.details, "100 bytes")

    def test_an_older_graphs_memset_is_checked(self):
        address = allocate(64)
        executable = capture(lambda: (launch(1), cuda.cuMemsetD8Async(address, 0, c_size_t(64), stream)))
        with gpuinst.run("memcheck") as results:
            replay(executable)
            assert cuda.cuMemFree_v2(address) == 0
            replay(executable)
        self.assertEqual(kinds(results), [("write after free", 1)])

    def test_a_guard_band_stays_hidden_after_its_block(self):
        with logged(r"cuMemAlloc_v2 \w+ bytes=(10\d\d)\n") as sizes, gpuinst.run("memcheck", guard=24):
            address, size = allocate(1000), c_size_t()
            launch(1)
        assert cuda.cuMemGetAddressRange_v2(byref(c_uint64()), byref(size), address) == 0
        self.assertEqual((sizes, size.value), (["1024"], 1000))
        self.assertNotEqual(upload(address, 1001), 0)

    def test_the_quarantine_ends_with_its_block(self):
        with logged(r"cuMemAlloc_v2 (\w+)") as names:
            address = allocate(1000)
        (name,) = names
        with logged(rf"(\w+) cuMemFree_v2 {name}\n|(add') warps") as events, gpuinst.run("memcheck"):
            assert cuda.cuMemFree_v2(address) == 0
            launch(1)
        self.assertEqual(events, [("", "add'"), ("tool", "")])

    def test_a_check_of_nothing_is_no_all_clear(self):
        expected = "no launch was checked"
        with self.assertWarnsRegex(UserWarning, expected), gpuinst.run("memcheck", kernel="typo") as results:
            launch(1)
        self.assertEqual(results.gaps, [f"memcheck: {expected}"])


class Records(Case):
    def test_each_block_has_its_own_findings(self):
        for name in ("add", "slow"):
            launch(1)
            with gpuinst.run("memcheck") as results:
                launch(1, name)
            self.assertEqual(
                [(it.severity, it.kernel, it.launch) for it in results.findings], [("error", name, 0)]
            )


class Growth(Case):
    def held(self):
        """What the driver and the process hold."""
        calls = Counter(re.findall(r"(?m)^\w+ (cu\w+)", Path("log").read_text()))
        gc.collect()
        deadline = time.monotonic() + 10
        names = Path("/proc/self/task").glob
        # A reader may still be on its way out.
        while len(list(names("*"))) > self.threads and time.monotonic() < deadline:
            time.sleep(0.01)
        return {
            "memory": calls["cuMemAlloc_v2"] - calls["cuMemFree_v2"],
            "pinned memory": calls["cuMemHostAlloc"] - calls["cuMemFreeHost"],
            "modules": calls["cuModuleLoadData"] - calls["cuModuleUnload"],
            "streams": calls["cuStreamCreate"] - calls["cuStreamDestroy_v2"],
            "graphs": calls["cuGraphInstantiateWithFlags"] - calls["cuGraphExecDestroy"],
            "threads": len(list(names("*"))),
            "files": len(os.listdir("/proc/self/fd")),
        }

    def heap(self):
        class Info(ctypes.Structure):
            _fields_ = (("fields", c_size_t * 10),)

        mallinfo2 = ctypes.CDLL(None).mallinfo2
        mallinfo2.restype = Info
        mapped, in_use = mallinfo2().fields[4:8:3]
        return mapped + in_use

    def test_blocks_give_back_what_they_take(self):
        executable, tools = capture(lambda: launch(1)), ["memcheck", "opcode_hist", "mem_trace", USERS_TOOL]
        self.threads = len(os.listdir("/proc/self/task"))
        for _ in range(500):
            allocate(8)

        def blocks(rounds):
            for tool in tools * rounds:
                with gpuinst.run(tool):
                    cuda.cuMemFree_v2(allocate(100))
                    launch(1)
                    replay(executable, 4)
            return self.held(), self.heap()

        held, heaps = zip(*(blocks(2) for _ in range(6)), strict=True)
        self.assertEqual(held[-1], held[0])
        # A runtime's own structs stay, since a call of another thread may still be using them.
        # The median leaves out the rounds in which some table has doubled.
        growth = statistics.median(after - before for before, after in itertools.pairwise(heaps))
        self.assertLess(growth / (2 * len(tools)), 10 << 10)


class Contexts(unittest.TestCase):
    def test_a_block_may_hold_either_end(self):
        warnings.simplefilter("error")

        def end_context():
            assert cuda.cuCtxPopCurrent_v2(byref(context)) == 0
            assert cuda.cuDevicePrimaryCtxRelease_v2(0) == 0

        with gpuinst.run("memcheck,instr_count") as first:
            start_context()
            launch(2)
        with gpuinst.profile() as timed:
            launch(3)
        with gpuinst.run("memcheck,instr_count") as second:
            launch(4)
            end_context()
            start_context()
            launch(1)
        launch(9)
        end_context()
        self.assertEqual((warps(first), first.findings, timed.rows()[0]["time_ns"]), ((1, 2), [], 3000))
        self.assertEqual((warps(second), kinds(second)), ((2, 5), [("leak", 1)]))


class Rejected(Case):
    def test_a_launch_that_ran_unchanged_is_a_gap(self):
        expected = "1 selected launch was not checked; memcheck: add has no result"
        with self.assertWarnsRegex(UserWarning, expected), gpuinst.run("memcheck") as results:
            launch(3)
        self.assertEqual((results.findings, len(results.gaps), added()), ([], 2, 3))


class Death(Case):
    def test_a_kernel_that_dies_is_a_gap_even_if_it_was_not_selected(self):
        with self.assertRaises(KeyError), gpuinst.run("memcheck", kernel="add") as results:
            launch(1, "slow", c_uint64(0))
            raise KeyError
        self.assertEqual(results.gaps, ["memcheck: a kernel died with CUDA_ERROR_ILLEGAL_ADDRESS"])
        self.assertEqual(cuda.cuCtxSynchronize(), 700)
        with self.assertWarnsRegex(UserWarning, "ILLEGAL_ADDRESS"), gpuinst.run("memcheck"):
            self.assertRaises(AssertionError, launch, 1)


class Late(Case):
    def test_the_import_is_named(self):
        self.refused("import it before the first use of the GPU", "memcheck")


class OtherProfiler(Case):
    def test_it_gets_cupti_only_between_blocks(self):
        ignore = ctypes.CFUNCTYPE(None)(lambda: None)

        def subscribe():
            return ctypes.CDLL(os.environ["GPUINST_CUPTI"]).cuptiSubscribe(byref(c_void_p()), ignore, None)

        kept = os.dup(2)
        with open("said", "w") as said, gpuinst.run("instr_count") as results:
            os.dup2(said.fileno(), 2)
            self.assertNotEqual(subscribe(), 0)
            os.dup2(kept, 2)
            launch(1)
        self.assertIn("own profiler cannot start", Path("said").read_text())
        self.assertEqual((warps(results), subscribe()), ((1, 1), 0))
        self.refused("another profiler has had CUPTI", "memcheck")


if __name__ == "__main__":
    unittest.main(testRunner=unittest.TextTestRunner(sys.stdout))
