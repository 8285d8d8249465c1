//! Decodes kernels from the cubins that CUPTI has shown, and has them rewritten.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use gpuinst_api::internal::{Code, Image, Instrumentation};
use gpuinst_cuda::{Context, Device, Driver, Effect, Instantiation, Module, Request, Target};
use gpuinst_sass::{Counters, Cubin, Kernel, Rewritten, Strategy};

use super::copy::{Setting, Shared};
use super::gpus::{Gpus, check_device};
use super::graphs::SubstitutedNodes;
use super::mailboxes::Mailboxes;
use super::{functions, self_test};
use crate::backend::choice;
use crate::context::{ContextState, Resources};
use crate::interface::{Backend, GraphBinding, NodeLauncher};
use crate::kernel::{Instrumented, Launchable};
use crate::launch::Switch;
use crate::leak::leak;
use crate::modules::{FunctionAddresses, Modules};
use crate::settings::Settings;

pub struct Rewrite {
    driver: &'static dyn Driver,
    modules: &'static Modules,
    switch: &'static Switch,
    shared: &'static Shared,
    functions: functions::Reader,
    gpus: Gpus,
    is_portable: bool,
}

impl Rewrite {
    pub fn new(
        driver: &'static dyn Driver,
        modules: &'static Modules,
        switch: &'static Switch,
        &Settings { strategy, is_portable, self_test, build, .. }: &Settings,
    ) -> Self {
        let shared = leak(Shared::new(driver, strategy));
        Self {
            driver,
            modules,
            switch,
            shared,
            functions: Default::default(),
            gpus: Gpus::new(self_test, build),
            is_portable,
        }
    }

    fn functions_of(&self, target: &Target, cubin: &Cubin) -> Arc<FunctionAddresses> {
        let read_now = || self.functions.read(self.driver, (target.context, target.module), cubin, false);
        self.modules.functions(target).unwrap_or_else(|| read_now().into())
    }
}

impl Backend for Rewrite {
    fn check_device(&self, device: &Device) -> Result<()> {
        check_device(device).map_err(|error| anyhow!("{error}; {}", choice::nvbit_advice()))
    }

    fn self_test(&self, context: &ContextState, resources: &Resources) -> Result<Option<String>> {
        let remark = self.gpus.open(context.handle, &resources.device)?;
        // A dormant process has stopped intercepting launches, and the test is one.
        let _intercepting = self.switch.intercept();
        let target = self.driver.resolve(context.handle, resources.collector)?;
        let code = self.decode(&target)?;
        let plan = Instrumentation { counters: Counters::new(&code.kernel, []), ..Default::default() };
        self_test::run(context, resources, &self.instrument(&target, &code, &plan)?).map(|()| remark)
    }

    fn cubin(&self, target: &Target) -> Result<Arc<Image>> {
        self.modules.find(target)
    }

    fn decode(&self, target: &Target) -> Result<Code> {
        let image = self.cubin(target)?;
        let functions = self.functions_of(target, &Cubin::parse(image.bytes())?);
        Code::from_bits(image, &target.name, &|name| functions.contains_key(name))
    }

    fn instrument(&self, target: &Target, code: &Code, plan: &Instrumentation) -> Result<Instrumented> {
        let cubin = Cubin::parse(code.image.bytes())?;
        let functions = self.functions_of(target, &cubin);
        self.gpus.allow(target.context, &code.kernel, &plan.probing)?;
        let decode = || Kernel::decode_knowing(&cubin, &target.name, &|name| functions.contains_key(name));
        let portable = self.is_portable.then(decode).transpose()?.map(Kernel::portable);
        let kernel = portable.as_ref().unwrap_or(&code.kernel);
        let rewritten = self.shared.rewrite(target, &cubin, kernel, &functions, plan)?;
        let code: Arc<dyn Launchable> = match rewritten.parameter {
            Some(_) => Arc::new(self.shared.load(target, &rewritten)?),
            None => Arc::new(Mailboxes::new(self.shared, target, &rewritten)?),
        };
        let Rewritten { readout, slot_count, stack: stack_bytes, constants, .. } = rewritten;
        let (copies_constants, can_be_tuned) =
            (!constants.is_empty(), self.shared.strategy == Strategy::Fastest);
        Ok(Instrumented { readout, slot_count, stack_bytes, copies_constants, can_be_tuned, code })
    }

    fn takes_bodies(&self) -> bool {
        true
    }

    fn bind_graph(&'static self, new: Instantiation, _: &dyn NodeLauncher) -> Box<dyn GraphBinding> {
        Box::new(SubstitutedNodes::new(new))
    }

    fn module_used(&self, context: Context, module: &dyn Fn() -> Option<Module>) {
        self.modules.bind_last(context, module, |module, image| {
            let read = |cubin| self.functions.read(self.driver, (context, module), &cubin, true);
            Cubin::parse(image.bytes()).map(read).unwrap_or_default()
        });
    }

    fn after_call(&self, request: &Request, effect: Option<&Effect>) {
        match (request, effect) {
            // Unloading may wait for the GPU, so it is done where the program has just unloaded something itself.
            (Request::Unload(_), Some(_)) => self.shared.after_unload(),
            (_, Some(&Effect::AttributeSet { kernel, device, attribute, value })) => {
                self.shared.note(kernel, Setting::Attribute(attribute, device), value);
            }
            (_, Some(&Effect::CacheConfigSet { kernel, config })) => {
                self.shared.note(kernel, Setting::CacheConfig, config)
            }
            _ => {}
        }
    }

    fn block_ended(&self) {
        self.shared.probes.forget();
    }

    fn free_unused(&self) {
        self.shared.unload_unused();
    }

    fn context_ends(&self, context: Context) {
        self.functions.context_ends(context);
        self.gpus.close(context);
        self.shared.context_ends(context);
    }
}
