"""A user's script that profiles blocks, on the fake driver. A launch of N blocks takes N µs there."""

import ctypes
import gc
import os
import subprocess
import sys
import threading
import unittest
import warnings
from pathlib import Path

import gpuinst

cuda = ctypes.CDLL("libcuda.so.1")
context, module, total = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_uint64()


def launch(name, blocks):
    kernel, amount = ctypes.c_void_p(), ctypes.c_uint64(blocks)
    assert cuda.cuModuleGetFunction(ctypes.byref(kernel), module, name.encode()) == 0
    arguments = (ctypes.c_void_p * 2)(ctypes.addressof(total), ctypes.addressof(amount))
    assert cuda.cuLaunchKernel(kernel, blocks, 1, 1, 32, 1, 1, 0, None, arguments, None) == 0


def times(results, by="kernel"):
    return {row["name"]: (row["launches"], row["time_ns"]) for row in results.rows(by)}


def setUpModule():
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert cuda.cuCtxPushCurrent_v2(context) == 0
    assert cuda.cuModuleLoad(ctypes.byref(module), b"kernels.cubin") == 0
    assert cuda.cuMemAlloc_v2(ctypes.byref(total), ctypes.c_size_t(8)) == 0


def read_total():
    value = ctypes.c_uint64()
    assert cuda.cuMemcpyDtoH_v2(ctypes.byref(value), total, ctypes.c_size_t(8)) == 0
    return value.value


def child(script):
    command, log = [sys.executable, "-uc", script], {"FAKE_LOG": "child's log"}
    path = {"PYTHONPATH": os.pathsep.join([os.path.dirname(__file__), os.environ["PYTHONPATH"]])}
    return subprocess.check_output(command, env=os.environ | log | path, text=True, stderr=subprocess.STDOUT)


def one_block():
    setUpModule()
    with gpuinst.profile() as results:
        launch("add", 1)
    print(times(results)["add"], results.rows()[0].get("flops"))


def own_profiler():
    cupti, handle = ctypes.CDLL(os.environ["GPUINST_CUPTI"]), ctypes.c_void_p()
    assert cupti.cuptiSubscribe(ctypes.byref(handle), cuda.cuInit, None) == 0
    assert cupti.cuptiUnsubscribe(handle) == 0


class Blocks(unittest.TestCase):
    def setUp(self):
        warnings.simplefilter("error")

    def test_each_block_has_only_its_own_launches(self):
        launch("add", 9)
        with gpuinst.profile(counts=False) as first:
            launch("add", 1)
            launch("slow", 5)
            launch("add", 2)
        launch("add", 9)
        with gpuinst.profile() as second:
            thread = threading.Thread(target=lambda: (cuda.cuCtxPushCurrent_v2(context), launch("add", 4)))
            thread.start()
            thread.join()
        self.assertEqual(list(times(first).items()), [("slow", (1, 5000)), ("add", (2, 3000))])
        self.assertEqual((first.wall_ns, first.busy_ns), (9000, 8000))
        self.assertEqual(times(second), {"add": (1, 4000)})

    def test_it_is_shown_as_a_table_and_a_data_frame(self):
        with gpuinst.profile() as results:
            self.assertIn("has not ended", repr(results))
            self.assertRaisesRegex(gpuinst.Error, "block has ended", results.rows)
            launch("add", 1)
            launch("slow", 3)
        self.assertRegex(results.table(top=1), r"3\.00 µs +75\.0% .* slow\n")
        self.assertNotRegex(results.table(top=1), r"25\.0% .* add\n")
        self.assertRegex(results._repr_html_(), r"(?s)^<pre>.*25\.0% .* add\n")
        frame = results.to_pandas()
        self.assertEqual(frame[["name", "time_ns"]].values.tolist(), [["slow", 3000], ["add", 1000]])
        self.assertRaisesRegex(gpuinst.Error, "range", results.table, "op")

    def test_a_launch_gets_its_line(self):
        with gpuinst.profile() as results:
            launch("add", 2)
        line = launch.__code__.co_firstlineno + 4
        self.assertEqual(times(results, "line"), {f"launch ({__file__}:{line})": (1, 2000)})

    def test_a_launch_is_counted_in_each_block_and_takes_effect_once(self):
        for _ in range(2):
            before = read_total()
            with gpuinst.profile() as results:
                for _ in range(5):
                    launch("add", 3)
            (row,) = results.rows()
            self.assertEqual((row["carried_launches"], row["flops"], read_total() - before), (4, 0, 15))

    def test_after_a_late_import_a_block_has_times_and_says_why_it_has_no_counts(self):
        script = "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0); import blocks; blocks.one_block()"
        self.assertRegex(child(script), r"(?s)import it before the first use.*\(1, 1000\) None")

    def test_the_programs_own_profiler_gets_cupti_between_blocks(self):
        script = "import blocks; blocks.one_block(); blocks.own_profiler(); blocks.one_block()"
        self.assertRegex(child(script), r"(?s)^\(1, 1000\) 0\n.*another profiler has had CUPTI.*1000\) None")

    def test_results_are_kept_only_on_request(self):
        for blocks in (1, 2):
            with gpuinst.profile("kept results") as results:
                launch("add", blocks)
        self.assertEqual(times(results), {"add": (1, 2000)})
        self.assertEqual(len(list(Path("kept results").glob("*/results.jsonl"))), 2)
        with gpuinst.profile() as results:
            launch("add", 1)
        folder = Path(results._folders[0])
        self.assertTrue(folder.exists())
        del results
        gc.collect()
        self.assertFalse(folder.parent.exists())

    def test_an_exception_passes_and_the_results_stay(self):
        with self.assertRaises(KeyError), gpuinst.profile() as results:
            launch("add", 3)
            raise KeyError
        self.assertEqual(times(results), {"add": (1, 3000)})

    def test_a_block_within_a_block_is_refused(self):
        with gpuinst.profile() as outer:
            with self.assertRaisesRegex(gpuinst.Error, "being timed already"), gpuinst.profile():
                pass
            launch("add", 1)
        self.assertEqual(times(outer), {"add": (1, 1000)})

    def test_a_block_without_work_is_empty_and_leaves_no_file_open(self):
        files = os.listdir("/proc/self/fd")
        with gpuinst.profile() as results:
            pass
        self.assertEqual(os.listdir("/proc/self/fd"), files)
        self.assertEqual((results.rows(), len(results.to_pandas())), ([], 0))

    def test_lost_records_get_a_warning(self):
        os.environ["FAKE_LOSES_RECORDS"] = "1"
        self.addCleanup(os.environ.pop, "FAKE_LOSES_RECORDS")
        with self.assertWarnsRegex(UserWarning, "incomplete: CUPTI has no time"), gpuinst.profile():
            launch("add", 1)


class Stored(unittest.TestCase):
    def test_version_1_opens(self):
        results = gpuinst.load("version1")
        counts = {row["name"]: (row["launches"], row["instructions"]) for row in results.rows()}
        self.assertEqual(counts, {"scale(float*, int)": (3, 10_000_000_000), "fill(int*)": (1, 8)})
        self.assertEqual((results.wall_ns, results.findings), (None, []))

    def test_findings_are_objects(self):
        (finding,) = (it for it in gpuinst.load(Path("checked")).findings if it.kind == "read after free")
        self.assertEqual((finding.severity, finding.times), ("error", 1))

    def test_a_folder_without_results_is_named(self):
        self.assertRaisesRegex(gpuinst.Error, "-missing", gpuinst.load, "-missing")


if __name__ == "__main__":
    unittest.main(testRunner=unittest.TextTestRunner(sys.stdout))
