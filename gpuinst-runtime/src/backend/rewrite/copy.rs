//! An instrumented copy: a rewritten kernel, loaded as a module of its own and kept in step with the original.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use anyhow::{Context as _, Result, ensure};
use crossbeam_utils::CachePadded;
use gpuinst_api::internal::Instrumentation;
use gpuinst_cuda::attribute::MAX_THREADS_PER_BLOCK;
use gpuinst_cuda::{Context, Current, Driver, Function, Module, Stream, Substitute, Target};
use gpuinst_sass::{Changes, Constant, Cubin, Kernel, Parameter, ProbeCode, Rewritten, Strategy};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::probes::Probes;
use crate::backend::attributes;
use crate::context::Lease;
use crate::kernel::{LaunchArguments, Launchable};
use crate::modules::{FunctionAddresses, Owner};

const NOT_LOADED: &str = "the rewritten kernel did not load";

/// Something that the program can set for a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Setting {
    /// An attribute, with the device if the program named one.
    Attribute(u32, Option<i32>),
    /// Unlike an attribute, the driver cannot be asked for it.
    CacheConfig,
}

/// What all instrumented copies share.
pub struct Shared {
    pub driver: &'static dyn Driver,
    pub strategy: Strategy,
    /// Goes up whenever the program changes a setting of any kernel.
    epoch: CachePadded<AtomicU64>,
    /// The latest value of each. Libraries set the same values again before every launch.
    settings: Mutex<FxHashMap<(Function, Setting), i32>>,
    /// Every copy's module, which is in use for as long as the reference is alive.
    modules: Mutex<Vec<(Context, Module, Weak<()>)>>,
    pub probes: Probes,
    /// For each context, the program's limit on the stack, and the most that a copy has asked for.
    stacks: Mutex<FxHashMap<Context, (u32, u32)>>,
}

impl Shared {
    pub fn new(driver: &'static dyn Driver, strategy: Strategy) -> Self {
        let (epoch, settings, modules, probes, stacks) = Default::default();
        Self { driver, strategy, epoch, settings, modules, probes, stacks }
    }

    pub fn note(&self, handle: Function, setting: Setting, value: i32) {
        if self.settings.lock().insert((handle, setting), value) != Some(value) {
            self.epoch.fetch_add(1, Ordering::Release);
        }
    }

    /// The program's own limit. Ours must not be taken for it, or it would grow with each copy.
    fn stack_limit(&self, context: Context) -> Result<u32> {
        let now = self.driver.stack_limit()?;
        let mut stacks = self.stacks.lock();
        let (own, asked) = stacks.entry(context).or_default();
        if !(*own..=*asked).contains(&now) {
            *own = now;
        }
        Ok(*own)
    }

    /// The program has unloaded code.
    pub fn after_unload(&self) {
        // Handles may come back for other kernels.
        self.settings.lock().clear();
        self.unload_unused();
    }

    pub fn unload_unused(&self) {
        let unused: Vec<_> = self.modules.lock().extract_if(.., |it| it.2.strong_count() == 0).collect();
        for (context, module, _) in unused {
            // If this fails the context is past use, and the module goes with it.
            drop(Current::new(self.driver, context).and_then(|_current| self.driver.unload_module(module)));
        }
    }

    pub fn context_ends(&self, context: Context) {
        self.settings.lock().clear();
        self.probes.context_ends(context);
        self.stacks.lock().remove(&context);
        self.modules.lock().retain(|entry| entry.0 != context);
    }

    /// Rewrites the program's `kernel`, whose module has `cubin` and these `functions`.
    pub fn rewrite(
        &self,
        target: &Target,
        cubin: &Cubin,
        kernel: &Kernel,
        functions: &FunctionAddresses,
        plan: &Instrumentation,
    ) -> Result<Rewritten> {
        let driver = self.driver;
        let mut address_of =
            |name: &str| functions.get(name).copied().or_else(|| driver.variable(target.module, name).ok());
        let probes =
            plan.probes.iter().map(|&probe| self.probes.code(driver, target.context, kernel.arch(), probe));
        let probes: Vec<_> = probes.collect::<Result<_>>()?;
        let probes: Vec<&ProbeCode> = probes.iter().map(Arc::as_ref).collect();
        let stack_limit = self.stack_limit(target.context)?;
        let &Instrumentation { ref counters, ref probing, needs_mailbox, .. } = plan;
        let changes = Changes { counters, probing, probes: &probes, stack_limit, needs_mailbox };
        let rewritten = gpuinst_sass::rewrite(cubin, kernel, changes, self.strategy, &mut address_of)?;
        if let Some((_, asked)) = self.stacks.lock().get_mut(&target.context) {
            *asked = rewritten.stack.max(*asked);
        }
        Ok(rewritten)
    }

    /// Only while the GPU is idle.
    pub fn load(&'static self, target: &Target, rewritten: &Rewritten) -> Result<InstrumentedCopy> {
        let driver = self.driver;
        let module = Owner::Backend.loads(|| driver.load_module(&rewritten.cubin)).context(NOT_LOADED)?;
        let in_use = Arc::new(());
        self.modules.lock().push((target.context, module, Arc::downgrade(&in_use)));
        let function = Owner::Backend.loads(|| driver.function(module, &target.name)).context(NOT_LOADED)?;

        let threads = |function| driver.attribute(function, MAX_THREADS_PER_BLOCK);
        ensure!(
            threads(function)? >= threads(target.function)?,
            "the rewritten kernel allows smaller blocks"
        );
        let (mut constants, mut bank) = (Vec::<(Range<u64>, u64)>::new(), None);
        for Constant { name, offset, size, .. } in &rewritten.constants {
            let find = |module| driver.variable(module, name).with_context(|| format!("its constant {name}"));
            let (from, to) = (find(target.module)?, find(module)?);
            // Variables that lie in one piece in both modules take one copy.
            let origins = Some([from, to].map(|address| address.wrapping_sub(*offset)));
            match constants.last_mut() {
                Some((run, _)) if origins == bank => run.end = run.end.max(from + size),
                _ => constants.push((from..from + size, to)),
            }
            bank = origins;
        }
        Ok(InstrumentedCopy {
            shared: self,
            original: [target.handle, target.function],
            module,
            function,
            parameter: rewritten.parameter,
            last_word: rewritten.last_word,
            constants,
            epoch: AtomicU64::new(u64::MAX),
            _in_use: in_use,
        })
    }
}

pub struct InstrumentedCopy {
    shared: &'static Shared,
    /// The original, as the program names it and as a `CUfunction`.
    original: [Function; 2],
    pub module: Module,
    pub function: Function,
    parameter: Option<Parameter>,
    last_word: Option<u64>,
    /// Each run of the original's `__constant__` variables, and where this module has it.
    constants: Vec<(Range<u64>, u64)>,
    /// The shared epoch at which its settings were last copied, or `u64::MAX` before the first time.
    epoch: AtomicU64,
    _in_use: Arc<()>,
}

impl InstrumentedCopy {
    pub fn substitute(&self, lease: &Lease, mut words: Vec<u64>) -> Substitute {
        words.extend(self.last_word);
        let &Self { function, parameter, .. } = self;
        Substitute { function, parameter, destination: lease.destination, words }
    }

    fn copy_settings(&self) -> Result<()> {
        let driver = self.shared.driver;
        attributes::copy(driver, self.original[1], self.function)?;
        let config_of = |&handle| self.shared.settings.lock().get(&(handle, Setting::CacheConfig)).copied();
        let config = self.original.iter().rev().find_map(config_of);
        Ok(config.map_or(Ok(()), |config| driver.set_cache_config(self.function, config))?)
    }
}

impl Launchable for InstrumentedCopy {
    fn refresh(&self, stream: Stream) -> Result<()> {
        let epoch = self.shared.epoch.load(Ordering::Acquire);
        if self.epoch.load(Ordering::Acquire) != epoch {
            self.copy_settings().context("its attributes could not be copied")?;
            self.epoch.store(epoch, Ordering::Release);
        }
        for &(ref from, to) in &self.constants {
            let copied = self.shared.driver.copy(to, from.start, (from.end - from.start) as usize, stream);
            copied.context("its constants could not be copied")?;
        }
        Ok(())
    }

    fn arguments(&self, lease: &Lease, words: Vec<u64>) -> Result<LaunchArguments> {
        Ok(LaunchArguments { substitute: Some(self.substitute(lease, words)), ..LaunchArguments::default() })
    }
}
