//! The few threads that write parts.

use std::collections::VecDeque;
use std::thread::{self, JoinHandle};

use anyhow::Result;

/// Each holds a part in memory.
const MOST_THREADS: usize = 6;

pub struct Workers {
    most: usize,
    running: VecDeque<JoinHandle<Result<()>>>,
}

impl Workers {
    pub fn new() -> Self {
        let most = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        Self { most, running: VecDeque::new() }
    }

    /// Starts `job` once there is room. It fails if an earlier one has.
    pub fn run(&mut self, job: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        self.wait_until(self.most - 1)?;
        self.running.push_back(thread::Builder::new().spawn(job)?);
        Ok(())
    }

    pub fn finish(&mut self) -> Result<()> {
        self.wait_until(0)
    }

    fn wait_until(&mut self, left: usize) -> Result<()> {
        while self.running.len() > left
            && let Some(oldest) = self.running.pop_front()
        {
            oldest.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        Ok(())
    }
}

/// After a failure the folder is removed, and nothing may write to it any more.
impl Drop for Workers {
    fn drop(&mut self) {
        self.running.drain(..).for_each(|thread| drop(thread.join()));
    }
}
