//! The short way for a launch that repeats an earlier one of its kernel, which is how most launches go.

use std::sync::Arc;

use gpuinst_cuda::{Call, Function, Shape, Stream};

use super::selection::Selector;
use crate::caller::CallSite;
use crate::context::Lease;
use crate::contexts::OpenContext;
use crate::generation;
use crate::interface::Extensions;
use crate::kernel::Repetition;

/// Such a launch, which the driver has yet to take.
pub struct Repeating {
    pub context: Arc<OpenContext>,
    pub repetition: Repetition,
    pub lease: Lease,
}

/// Numbers the launch and has `call` run it instrumented. If anything is in the way, it does neither.
#[inline]
pub fn start(
    &Selector { settings, tools, switch, .. }: &Selector,
    extensions: &Extensions,
    context: Arc<OpenContext>,
    (handle, shape, stream): (Function, Shape, Stream),
    call: &Call,
) -> Option<Repeating> {
    let template = context.templates.read().get(handle, shape)?.clone();
    let is_wanted = switch.is_on() && !switch.is_counting_down() && !tools[0].is_off();
    (is_wanted && context.process.is_stream_of(context.handle, stream)).then_some(())?;
    template.code.refresh(stream).ok()?;
    let lease = context.try_lease(template.size(shape.warps()))?;
    let substitute = template.code.arguments(&lease, template.words(&lease)).ok()?.substitute?;
    let mut arguments = Vec::new();
    if template.keeps_arguments {
        call.launch_words(context.process.driver, generation::current(), &mut arguments).ok()?;
    }
    call.substitute(&substitute).then_some(())?;
    let (number, caller) = (tools.see(), CallSite::default().caller(settings.frames));
    tools.withdraw_all_clear();
    extensions.iter().for_each(|extension| extension.launch_repeated(number));
    Some(Repeating { context, repetition: Repetition { template, number, shape, caller, arguments }, lease })
}
