//! Passes the program's calls through the real table of calls. Their arguments are words, laid out as in
//! `generated_cuda_meta.h`.

use std::ptr::null_mut;

use gpuinst_cuda::{CallTable, Current, Function, KernelNode, Listener, Shape, Stream};

use super::driver::{CONTEXT, COUNT};
use super::program::Program;

/// An argument that points to `value`.
pub fn to<T>(value: &mut T) -> u64 {
    std::ptr::from_mut(value) as u64
}

/// The start of `cuLaunchKernel_params`, and of a kernel node's parameters.
pub fn launch_words(kernel: Function, Shape { grid, block, shared_bytes }: Shape) -> [u64; 5] {
    let pair = |lower: u32, upper: u32| u64::from(upper) << 32 | u64::from(lower);
    [
        kernel.0 as u64,
        pair(grid[0], grid[1]),
        pair(grid[2], block[0]),
        pair(block[1], block[2]),
        shared_bytes.into(),
    ]
}

impl Program {
    /// The id that the function `name` has in the table, if it is intercepted.
    pub fn intercepts(&self, name: &str) -> Option<(&'static CallTable, u32)> {
        let mut tables = self.tables.lock();
        let id = tables.len();
        let new = || {
            let names = (0..=id).map(|other| (other == id).then(|| name.into())).collect();
            (self.runtime.call_table(names).unwrap(), id as u32)
        };
        Some(*tables.entry(name.into()).or_insert_with(new)).filter(|(table, _)| table.ids().count() > 0)
    }

    /// `driver` gets the arguments as they are by then. Gives the `CUresult` that the program gets.
    pub fn call_with(&self, name: &str, words: &mut [u64], driver: impl FnOnce(&mut [u64]) -> u32) -> u32 {
        let (_current, intercepted) = (Current::new(self.driver, CONTEXT).unwrap(), self.intercepts(name));
        let tell = |words: &mut [u64], result: *mut u32| {
            // SAFETY: each test passes the arguments that the function has.
            let call = intercepted.and_then(|(table, id)| unsafe {
                table.call(id, CONTEXT, words.as_mut_ptr().cast(), result)
            });
            call.iter().for_each(|call| self.runtime.dispatcher.call(call));
        };
        tell(words, null_mut());
        let mut code = driver(words);
        tell(words, &raw mut code);
        code
    }

    /// A call that succeeds, and whose results are in place already.
    pub fn call(&self, name: &str, words: &[u64]) {
        self.call_around(name, words, || {});
    }

    pub fn call_around(&self, name: &str, words: &[u64], work: impl FnOnce()) {
        self.call_with(name, &mut words.to_vec(), |_| {
            work();
            0
        });
    }

    /// Has each instruction executed `count` times, and calls `before` between the runtime and the driver.
    pub fn launch_around(
        &self,
        (kernel, shape, stream): (Function, Shape, Stream),
        mut count: u64,
        before: impl FnOnce(),
    ) -> u32 {
        COUNT.set(count);
        let mut list = [to(&mut count)];
        let own_list = to(&mut list);
        let mut words = [&launch_words(kernel, shape)[..], &[stream.0 as u64, own_list, 0]].concat();
        let code = self.call_with("cuLaunchKernel", &mut words, |words| {
            before();
            let sizes = if words[6] == own_list { &[8][..] } else { &[8, 16] };
            // SAFETY: another list has one more argument, which starts with its destination.
            let read = |(index, &bytes)| unsafe {
                std::slice::from_raw_parts(*(words[6] as *const *const u8).add(index), bytes)
            };
            let arguments = sizes.iter().enumerate().map(read).map(Vec::from).collect();
            self.driver.start(
                KernelNode { handle: Function(words[0] as usize), context: None, shape, arguments },
                stream,
            )
        });
        assert_eq!((words[0], words[6]), (kernel.0 as u64, own_list));
        code
    }
}
