//! The native engine: CUPTI intercepts, `gpuinst-sass` rewrites, and the rewritten kernel is loaded
//! as a sibling module and launched in the original's place.

#[allow(unsafe_code)]
pub mod cupti;
pub mod find;
mod functions;
mod images;
#[allow(unsafe_code)]
mod pc_sampling;
pub mod probes;
mod sibling;

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use gpuinst_sass::{Cubin, Kernel, Strategy, sm90};

use self::functions::Addresses;
pub use self::images::Images;
use self::images::Owner;
use self::pc_sampling::PcSampling;
use self::sibling::{Original, Setting, Shared, Sibling};
use super::image::Image;
use super::sampler::Sampler;
use super::{Engine, Instrumentation, Instrumented, choice};
use crate::api::function::Code;
use crate::cuda::{Context, Device, Driver, Function, Module, Target};

pub struct Native {
    pub images: Images,
    pub sampler: Box<dyn Sampler>,
    shared: Arc<Shared>,
    functions: functions::Reader,
    strategy: Strategy,
}

impl Native {
    pub fn new(driver: &'static dyn Driver, strategy: Strategy) -> Self {
        let sampler = Box::new(PcSampling::default());
        let (images, functions) = Default::default();
        Self { images, sampler, shared: Arc::new(Shared::new(driver)), functions, strategy }
    }

    fn functions_of(&self, target: &Target, cubin: &Cubin) -> Arc<Addresses> {
        let read_now =
            || self.functions.read(self.shared.driver, (target.context, target.module), cubin, false);
        self.images.functions(target).unwrap_or_else(|| read_now().into())
    }
}

/// Says why the native engine cannot work on `device`, if it cannot.
pub fn check_device(device: &Device) -> Result<()> {
    let Device { name, architecture, .. } = device;
    ensure!(
        *architecture == sm90::ARCHITECTURE,
        "{name} is sm_{architecture}, and the native engine supports only sm_90"
    );
    Ok(())
}

impl Engine for Native {
    fn name(&self) -> &'static str {
        "native"
    }

    fn check_device(&self, device: &Device) -> Result<()> {
        check_device(device).map_err(|error| anyhow!("{error}; {}", choice::nvbit_advice()))
    }

    fn load_own(&self, context: Context, ptx: &str) -> Result<Module> {
        let module =
            Owner::Runtime.loads(|| self.shared.driver.load_module(format!("{ptx}\0").as_bytes()))?;
        self.images.bind_last(context, &|| Some(module), |_, _| Addresses::default());
        Ok(module)
    }

    fn decode(&self, target: &Target) -> Result<Code> {
        let image = self.cubin(target)?;
        let cubin = Cubin::parse(image.bytes())?;
        let functions = self.functions_of(target, &cubin);
        let kernel = Kernel::decode_knowing(&cubin, &target.name, &|name| functions.contains_key(name))?;
        Ok(Code::new(image.clone(), kernel))
    }

    fn cubin(&self, target: &Target) -> Result<Arc<Image>> {
        self.images.find(self.shared.driver, target)
    }

    fn sampler(&self) -> Option<&dyn Sampler> {
        Some(&*self.sampler)
    }

    fn instrument(
        &self,
        target: &Target,
        code: &Code,
        plan: &Instrumentation,
    ) -> Result<Box<dyn Instrumented>> {
        let cubin = Cubin::parse(code.image.bytes())?;
        let original = Original {
            target,
            cubin: &cubin,
            kernel: &code.kernel,
            functions: &self.functions_of(target, &cubin),
        };
        Ok(Box::new(Sibling::load(self.shared.clone(), original, plan, self.strategy)?))
    }

    fn loaded_by_last_call(&self, context: Context, module: &dyn Fn() -> Option<Module>) {
        self.images.bind_last(context, module, |module, image| {
            let read = |cubin| self.functions.read(self.shared.driver, (context, module), &cubin, true);
            Cubin::parse(image.bytes()).map(read).unwrap_or_default()
        });
    }

    fn attribute_set(&self, handle: Function, device: Option<i32>, attribute: u32, value: i32) {
        self.shared.note(handle, Setting::Attribute(attribute, device), value);
    }

    fn cache_config_set(&self, handle: Function, config: i32) {
        self.shared.note(handle, Setting::CacheConfig, config);
    }

    fn tidy(&self) {
        self.shared.tidy();
    }

    fn context_ends(&self, context: Context) {
        self.sampler.close(context);
        self.functions.context_ends(context);
        self.shared.context_ends(context);
    }
}
