//! Has CuPy's memory pools tell of their arrays, through the hooks that CuPy offers to Python code.

use gpuinst_cuda::allocators::{self, Event};

use crate::caller;

extern "C" fn allocated(address: u64, bytes: u64, stream: usize) {
    allocators::tell(Event::from_cache(address, bytes, stream));
}

extern "C" fn freed(address: u64) {
    allocators::tell(Event::Freed(address..address + 1));
}

/// Does nothing in a process that has not imported CuPy, or where it has been done.
pub fn follow() {
    let [allocated, freed] = [allocated as *const (), freed as *const ()].map(|it| it as usize);
    // With this name for their file, its frames do not pass for the user's.
    let code = format!("compile({:?}, '<frozen gpuinst>', 'exec')", include_str!("cupy_hook.py"));
    let run = format!("exec({code}); follow({allocated}, {freed})");
    caller::run_python(&format!("import sys\nif 'cupy.cuda' in sys.modules: {run}\n"));
}
